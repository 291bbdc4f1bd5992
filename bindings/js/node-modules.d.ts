// For the type check alone, which runs without Node's own types.
declare module "node:*";
