/* A simulation under MPI that trains a model on its own states as it runs.
 *
 *     mpirun -np 2 ./simulation surrogate.lua [FLAGS]
 *
 * The system is Lorenz's of 1996, a chaotic ring of sites, and each rank has a stretch of it. The
 * model learns how fast a site changes from its neighbours. In the end it is loaded from its file
 * and scored on a state that it has not seen. */
#include <dptlua.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SITES = 256, LEFT = 2, RIGHT = 1, STENCIL = LEFT + 1 + RIGHT, SPIN_UP_STEPS = 1000 };

static const float FORCING = 8;
static const float TIME_STEP = 0.005F;

typedef struct stretch {
    int rank, ranks;
    float time;
    float values[LEFT + SITES + RIGHT]; /* with the neighbours' nearest sites at the ends */
    float stencils[SITES][STENCIL];
    float tendencies[SITES];
} stretch;

static void exchange_ends(stretch *ring) {
    const int left = (ring->rank + ring->ranks - 1) % ring->ranks;
    const int right = (ring->rank + 1) % ring->ranks;
    float *own = ring->values + LEFT;
    MPI_Sendrecv(own + SITES - LEFT, LEFT, MPI_FLOAT, right, 0, own - LEFT, LEFT, MPI_FLOAT, left,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(own, RIGHT, MPI_FLOAT, left, 0, own + SITES, RIGHT, MPI_FLOAT, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Each step leaves a sample for every site, in `stencils` and `tendencies`. */
static void advance(stretch *ring, int steps) {
    for (int step = 0; step < steps; step++) {
        exchange_ends(ring);
        for (int site = 0; site < SITES; site++) {
            const float *x = ring->values + LEFT + site;
            ring->tendencies[site] = (x[1] - x[-2]) * x[-1] - x[0] + FORCING;
            for (int place = 0; place < STENCIL; place++) {
                ring->stencils[site][place] = x[place - LEFT];
            }
        }
        for (int site = 0; site < SITES; site++) {
            ring->values[LEFT + site] += TIME_STEP * ring->tendencies[site];
        }
        ring->time += TIME_STEP;
    }
}

static void check(dptlua_status status) {
    if (status != DPTLUA_OK) {
        dptlua_job_fail(dptlua_error_message(), EXIT_FAILURE);
        exit(EXIT_FAILURE);
    }
}

/* A callback, through which the script reads the simulation's clock. */
static dptlua_status model_time(void *context, dptlua_tensor *const *arguments, int argument_count,
                                dptlua_tensor **results) {
    (void)arguments;
    if (argument_count != 0) {
        return dptlua_error_set("it takes no arguments");
    }
    stretch *ring = context;
    const dptlua_buffer time = {.data = &ring->time, .dtype = DPTLUA_F32};
    return dptlua_tensor_wrap(&time, NULL, NULL, &results[0]);
}

static dptlua_tensor *wrap_rows(void *rows, int64_t width) {
    const int64_t shape[] = {SITES, width};
    dptlua_tensor *tensor = NULL;
    check(dptlua_tensor_wrap(&(dptlua_buffer){rows, DPTLUA_F32, 2, shape}, NULL, NULL, &tensor));
    return tensor;
}

static void train(dptlua_runtime *runtime, stretch *ring, dptlua_tensor *const samples[2]) {
    for (int steps_left = 1; steps_left > 0;) {
        advance(ring, 1); /* rewrites the arrays under the two tensors */
        dptlua_tensor *result = NULL;
        check(dptlua_runtime_invoke(runtime, "train", samples, 2, &result, 1));
        steps_left = (int)*(const float *)dptlua_tensor_buffer(result).data;
        dptlua_tensor_release(result);
    }
    check(dptlua_runtime_invoke(runtime, "save", NULL, 0, NULL, 0));
}

/* The saved model's squared error over all ranks, relative to that of predicting no change. */
static double score(dptlua_runtime *runtime, const stretch *ring, dptlua_tensor *stencils) {
    dptlua_model *model = NULL;
    dptlua_tensor *output = NULL;
    check(dptlua_model_load(runtime, "surrogate.h5", &model));
    check(dptlua_model_predict(model, stencils, &output));
    const float *predicted = dptlua_tensor_buffer(output).data;
    double sums[2] = {0};
    for (int site = 0; site < SITES; site++) {
        const double truth = ring->tendencies[site];
        sums[0] += (predicted[site] - truth) * (predicted[site] - truth);
        sums[1] += truth * truth;
    }
    dptlua_tensor_release(output);
    dptlua_model_destroy(model);
    MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sums[0] / sums[1];
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s SCRIPT [FLAGS]\n", argv[0]);
        return 2;
    }
    int granted = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &granted);
    static stretch ring;
    MPI_Comm_rank(MPI_COMM_WORLD, &ring.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ring.ranks);
    for (int site = 0; site < SITES; site++) {
        ring.values[LEFT + site] = (float)((ring.rank * SITES + site) * (site + 3) % 11) / 2;
    }
    advance(&ring, SPIN_UP_STEPS);

    dptlua_runtime *runtime = NULL;
    check(dptlua_job_adopt(MPI_Comm_c2f(MPI_COMM_WORLD)));
    check(dptlua_runtime_create(&runtime));
    check(dptlua_runtime_register(runtime, "model_time", model_time, &ring));
    check(dptlua_runtime_run_file(runtime, argv[1], (const char *const *)argv + 2));

    dptlua_tensor *samples[] = {wrap_rows(ring.stencils, STENCIL), wrap_rows(ring.tendencies, 1)};
    train(runtime, &ring, samples);
    advance(&ring, SPIN_UP_STEPS);
    const double error = score(runtime, &ring, samples[0]);
    if (ring.rank == 0) {
        printf("relative error on a new state of %d sites: %.5f\n", ring.ranks * SITES, error);
    }

    dptlua_tensor_release(samples[0]);
    dptlua_tensor_release(samples[1]);
    dptlua_runtime_destroy(runtime);
    MPI_Finalize();
    return 0;
}
