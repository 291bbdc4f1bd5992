/* The published models. A manifest is unsigned, so only its hash here shows that a package is the authors' own. */
#include "hub/hub.h"

static const KnownModel known_models[] = {
    {"kai", "vllm-sr/Decision-2.0-Kai-0.6B", "cd49ea3813fd8ba0928a9a23ef6c9a0f2f0cd764",
     "ca7bf2cff1494a5bfc51f4271f52557da0f3ce3b6f0f6e7a2b4118cb4965e92e"},
    {"eos", "vllm-sr/Decision-2.0-Eos-0.8B", "3594047d69f476f1d01cf84c593e213fc3a4dfe0",
     "e8b1081be4a76deca5247792a4031c8e19e2b52b95d91775c13d9e257c407101"},
    {"sol", "vllm-sr/Decision-2.0-Sol-2B", "64235bef55dad29387dd16da7c90e038bf2f0972",
     "a91c440ca371668d488a788bdfe12cc574a97123df60730afedf419737ced970"},
    {"nox", "vllm-sr/Decision-2.0-Nox-4B", "25e8f67d1b486c647222df3aac640d2d5d736bbe",
     "49771ea33a451274687ad2a246ce5fb78f8f42ec904fc91a467477179975bb16"},
    {"lux", "vllm-sr/Decision-2.0-Lux-9B", "78bf3c03d9147aeb30b641edfe0e30ed04887ca5",
     "4e0f4ca0cf3c833933f9bed3021012d061910016c9f4ca43b34f5d66e8d0a260"},
    {"vega", "vllm-sr/Decision-2.0-Vega-27B", "7aec49ae11a18741706da549ab626b9052795fe7",
     "24dcf251f5b50a2259201cc5e11889b6d2545afd4ccecabb0e2344549542bdd3"},
    {"d3-edge", "vllm-sr/d3-edge", "18d61df78684675463af9ae732872478845c5a79",
     "2eb3066c44c11555eef253c7f4f3c749e4e6f88863b2dcd1268b276c7b89611c"},
    {"d3-lite", "vllm-sr/d3-lite", "a8d25a91ef75552803f7009d25b7bd435991abd9",
     "810a04f3e6979adb2289aa8fc151155bf8fd2c2bc33a60248d33238632b22716"},
    {"d3-nano", "vllm-sr/d3-nano", "3aeb1c22a5632aac72353c36b3d0111c40e7dbf4",
     "1e5d4d276d908e1acfd1caf71dd0f39f9280bed3dc7ad3e8727edb0371956147"},
    {"d3-mini", "vllm-sr/d3-mini", "a475367de0d8133a3c1a2a0dc12303d89cfa2ab4",
     "05b33ccfce265f3794d60a35b58ea831841f63cd9d4bb296aca6811a8522efc7"},
    {"d3-flash", "vllm-sr/d3-flash", "521525effa79469d899a570726547dd7f00da3af",
     "41f1572c1753f15b7e2857ff8f56804a49b14e4a90910fcd172b47ffdd22a9b3"},
    {"d3", "vllm-sr/d3", "cbff3a3cb0b074b6585fe9f747b9f9f5557a0e75",
     "830ee38ac3386ef7db03cef240a155f36b5d82c08781718ef5bf6393c528f747"},
    {"d3-turbo", "vllm-sr/d3-turbo", "689b3af198baaf6f11110be38a9daa7188dfd8ad",
     "54a65af0871c21b3440cbdadaccfd752a8e2173b86334d1b3290f005e49699fe"},
    {"d3-ultra", "vllm-sr/d3-ultra", "52ba9e7a00402f9560c7fba8c039608e7ddee7fb",
     "b890afbbd6d4ffbfb30d23e4bb24d2e3da0cbf181dc9ee50999fe7f82e743dcd"},
};

const KnownModel *hub_known_models(size_t *count)
{
    *count = COUNT_OF(known_models);
    return known_models;
}

const KnownModel *hub_known_revision(const char *repository, const char *revision)
{
    for (const KnownModel *model = known_models; model < known_models + COUNT_OF(known_models); model++)
        if (strcmp(model->repository, repository) == 0 && strcmp(model->revision, revision) == 0)
            return model;
    return NULL;
}
