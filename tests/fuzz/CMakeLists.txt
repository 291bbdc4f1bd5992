foreach(name IN ITEMS json media onnx request safetensors tokenizer)
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE decisor_core -fsanitize=fuzzer)
endforeach()
