// A C++ host on three ranks, of which the last two train. They do so twice.
#include <dptlua.h>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

static void check(dptlua_status status) {
    if (status != DPTLUA_OK) {
        std::fprintf(stderr, "%s\n", dptlua_error_message());
        std::exit(EXIT_FAILURE);
    }
}

static const char script[] = R"(
local dpt = require "dptlua"
if dpt.dist.rank() == 0 then
   local model = dpt.nn.Flatten()
   model:initialize { 1, 1, 1, 1 }
   model:save("flat.h5", { preprocessing = { dpt.transforms.scale(2) } })
end
assert(dpt.dist.size() == 2 and dpt.dist.allreduce(dpt.dist.rank() + 1) == 3)
)";

// The ranks predict for different images, and a different number of times.
static float predict(dptlua_runtime *runtime, int rank) {
    uint8_t pixels[] = {0, 0, static_cast<uint8_t>(rank)};
    const int64_t shape[] = {3, 1, 1, 1};
    const dptlua_buffer buffer = {pixels, DPTLUA_U8, 4, shape};
    dptlua_tensor *images = nullptr;
    dptlua_model *model = nullptr;
    check(dptlua_tensor_wrap(&buffer, nullptr, nullptr, &images));
    check(dptlua_model_load(runtime, "flat.h5", &model));
    float sum = 0;
    for (int round = 0; round < rank; round++) {
        dptlua_tensor *output = nullptr;
        check(dptlua_model_predict(model, images, &output));
        sum += static_cast<float *>(dptlua_tensor_buffer(output).data)[2];
        dptlua_tensor_release(output);
    }
    dptlua_model_destroy(model);
    dptlua_tensor_release(images);
    return sum;
}

static void expect_failure(dptlua_status status, const char *words) {
    if (status == DPTLUA_OK || std::strstr(dptlua_error_message(), words) == nullptr) {
        std::fprintf(stderr, "expected a failure with \"%s\"\n", words);
        check(DPTLUA_FAILED);
    }
}

// The signal comes to one rank, in its first step.
static const char interrupted_script[] = R"(
local dpt = require "dptlua"
local function on_step_end(_, step)
   if step == 1 and dpt.dist.rank() == 1 then
      io.popen("kill -TERM $PPID"):close()
   end
end
dpt.fit {
   model = dpt.nn.Dense { 1 }, optimizer = dpt.optim.SGD {}, loss = "mse", epochs = 3, quiet = true,
   train = dpt.data.from_tensors(dpt.ones { 8, 2 }, dpt.ones { 8, 1 }), batch = 2,
   callbacks = { { on_step_end = on_step_end } },
}
)";

static void train(MPI_Comm trainers, int rank) {
    dptlua_runtime *runtime = nullptr;
    expect_failure(dptlua_job_adopt(MPI_Comm_c2f(MPI_COMM_NULL)), "not a valid one");
    check(dptlua_job_adopt(MPI_Comm_c2f(trainers)));
    check(dptlua_runtime_create(&runtime));
    check(dptlua_runtime_run_code(runtime, script));
    std::printf("rank %d is %d of %d, and predicts %g\n", rank, dptlua_job_rank(),
                dptlua_job_size(), predict(runtime, rank));
    expect_failure(dptlua_runtime_run_code(runtime, interrupted_script), "stopped by SIGTERM");
    // One rank fails, and the other must not wait for it for ever.
    const char *code = rank == 1 ? "error 'early'" : "require 'dptlua'.dist.barrier()";
    expect_failure(dptlua_runtime_run_code(runtime, code), rank == 1 ? "early" : "end of its");
    dptlua_runtime_destroy(runtime);
    expect_failure(dptlua_runtime_create(&runtime), "dptlua_job_adopt again");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0 ? 1 : 0, rank, &part);
    for (int round = 0; round < 2 && rank > 0; round++) {
        train(part, rank);
    }
    MPI_Comm_free(&part);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
