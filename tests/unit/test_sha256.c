/* Expected digests are those of Python's hashlib, and of Kai's published manifest (Apache-2.0). */
#include "base/sha256.h"
#include "check.h"

TEST(lengths_around_a_block)
{
    static const struct {
        size_t length;
        const char *hex;
    } cases[] = {
        {0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
        {55, "9f4390f8d30c2dd92ec9f095b65e2b9ae9b0a925a5258e241c9f1e910f734318"},
        {56, "b35439a4ac6f0948b6d6f9e3c6af0f5f590ce20f1bde7090ef7970686ec6738a"},
        {63, "7d3e74a05d7db15bce4ad9ec0658ea98e3f06eeecf16b4c6fff2da457ddc2f34"},
        {64, "ffe054fe7ae0cb6dc65c3af9b61d5209f439851db43d0ba5997337df154668eb"},
        {65, "635361c48bb9eab14198e76ea8ab7f1a41685d6ad62aa9146d301d4f17eb0ae0"},
        {1000000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"},
    };
    static char letters[1000000];
    memset(letters, 'a', sizeof letters);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Digest digest = sha256_of(letters, cases[i].length);
        assert_string_equal(digest.hex, cases[i].hex);
    }
}

TEST(a_file_hashes_as_its_bytes)
{
    MappedFile file;
    Digest digest;
    assert_succeeds(file_map("models/stock-qwen3/model.safetensors", &file, &error) &&
                    sha256_of_file(&file, "weights", (Progress){0}, &digest, &error));
    Digest wanted = sha256_of(file.data, file.size);
    assert_string_equal(digest.hex, wanted.hex);
    file_unmap(&file);
}

TEST(kais_identity)
{
    static const char *const files[][2] = {
        {"tokenizer_config.json", "cbea7bca9904d56693d2226b00fd564e3be053609d1e50f8f1885510f0f6e790"},
        {"tokenizer.json", "be75606093db2094d7cd20f3c2f385c212750648bd6ea4fb2bf507a6a4c55506"},
        {"decision_head.safetensors", "508dfe385c8fde8eb0b4eec5c199f5fe8363efeb247de024a08765b53183409d"},
        {"decision_config.json", "4778b8818f8510bf761eebba48ec5ffd5941c8f95ef2b228a97162fb0c814a6e"},
        {"chat_template.jinja", "87a2728cb8dc9fe424d624542f6060ec05a1d285ebbec578bb078900e33396b5"},
        {"backbone/model.safetensors", "43369a2bfddb61495beb7cea6bf30d7564a5c5caff31f4dbf2e6cfce48423b69"},
        {"backbone/config.json", "fcf62f425b626755c6df66630215aed57c70b38bf779e6ac9aeff376224310ac"},
    };
    JsonMember members[COUNT_OF(files)];
    for (size_t i = 0; i < COUNT_OF(files); i++)
        members[i] = (JsonMember){text_of(files[i][0]), {JSON_STRING, 64, .text = files[i][1]}};
    Buffer text = {0};
    json_write(&text, &(Json){JSON_OBJECT, COUNT_OF(files), .members = members}, JSON_CANONICAL);
    Digest digest = sha256_of(text.data, text.length);
    assert_string_equal(digest.hex, "bb806f31a14d4532a1b5e00984442128f47f46cbbc68e57e7623327c81cfb983");
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lengths_around_a_block),
                                       cmocka_unit_test(a_file_hashes_as_its_bytes), cmocka_unit_test(kais_identity)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
