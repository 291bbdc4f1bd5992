# Writes the file INPUT as the C constant `Text NAME` into OUTPUT. Run with cmake -P.
file(READ "${INPUT}" hex HEX)
string(REGEX REPLACE "(................................)" "\\1\n" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${hex}")
file(WRITE "${OUTPUT}"
  "#include \"embedded.h\"\n"
  "static const unsigned char bytes[] = {\n${bytes}0};\n"
  "const Text ${NAME} = {(const char *)bytes, sizeof bytes - 1};\n")
