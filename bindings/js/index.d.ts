/** A string, or JSON that the prompt shows. */
export type Content = string | readonly unknown[] | { readonly [key: string]: unknown };

export type Question = { require_full_input?: boolean } & (
  | { type: "choice"; instructions?: Content; criteria: Record<string, Content | null> }
  | { type: "noul"; instructions?: Content; criteria?: { true?: Content | null; false?: Content | null } }
  | { type: "score"; instructions?: Content; criteria: readonly Content[] }
);

/** RGBA pixels, as in `ImageData`. In a browser, also an image file: a Blob, a data URL, or bare base64. */
export type ImageInput = { width: number; height: number; data: Uint8Array | Uint8ClampedArray } | Blob | string;

export interface DecisionRequest {
  state: Content;
  questions: Record<string, Question>;
  images?: readonly ImageInput[];
  options?: { deadline_ms?: number; return_meta?: boolean; long_context?: boolean };
}

export type Answer =
  | { type: "noul"; noul: number }
  | { type: "choice"; choice: string; probabilities: Record<string, number>; confidence: number }
  | {
      type: "score";
      score: number;
      probabilities: Record<string, number>;
      confidence: number;
      legend: Record<string, Content>;
    };

export interface DecisionResponse {
  model: string;
  answers: Record<string, Answer>;
  usage: { input_tokens: number; output_tokens: number };
  meta?: Record<string, unknown>;
  x_uncalibrated?: true;
}

/** What `decisor inspect --json` prints. */
export interface Description {
  name: string;
  calibrated: boolean;
  modalities: string[];
  precision: string;
  threads: number;
  [key: string]: unknown;
}

/** `stage` is "download" or "verify", in bytes of the file `item`, or "pack", in steps. `total` is 0 if unknown. */
export interface Progress {
  stage: string;
  item: string;
  done: number;
  total: number;
}

export interface LoadOptions {
  precision?: "auto" | "f32" | "q8" | "q4";
  confidence?: "typesafe" | "entropy";
  averageOrders?: boolean;
  /** Reads control tokens in text, and images, as the authors' runtime does. */
  rawInput?: boolean;
  /** Turns photos as their EXIF orientation says, even with `rawInput`. */
  upright?: boolean;
  maxPixels?: number;
  /** Default: the cores, up to 8. A page that is not cross-origin isolated has only one. */
  threads?: number;
  /** For prefixes and answers kept across requests. Default: 128. */
  cacheMb?: number;
  /** A mirror of the Hugging Face hub. */
  hub?: string;
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
}

export interface AskOptions {
  /** They follow the request's own. This is how a request that is JSON text gets images. */
  images?: readonly ImageInput[];
  signal?: AbortSignal;
}

export interface Model {
  /** As JSON text, a request keeps the order of keys that look like numbers, which an object does not. */
  systemOne(request: DecisionRequest | string, options?: AskOptions): Promise<DecisionResponse>;
  describe(): Description;
  /** Frees the model, and rejects what is pending. */
  close(): void;
}

/** Later releases may add codes. */
export type ErrorCode =
  | "argument" | "request" | "model" | "unavailable" | "network"
  | "system" | "memory" | "overloaded" | "cancelled" | "deadline";

export class DecisorError extends Error {
  constructor(code: ErrorCode, message: string);
  readonly code: ErrorCode;
}

/** Opens a short name, a hub id with an optional "@revision", or a folder: a URL, or a path that starts with . or /. */
export function load(model?: string | URL, options?: LoadOptions): Promise<Model>;

/** Removes all downloaded and packed files. Close every model first. */
export function clearStorage(): Promise<void>;
