/* cuBLASLt's handle, heuristic and matmul. */
#include <stdlib.h>
#include <string.h>

#include "cards.h"
#include "product.h"
#include "schedule.h"

enum {
    HANDLE_MAGIC = 0x424c4153,
    WORKSPACE_ALIGNMENT = 256,
    FULL_ALIGNMENT = 256,
    WANTED_WORKSPACE_BYTES = 16 << 10,
};

struct cublasLtContext {
    int magic;
};

/* What the heuristic was told, kept in the bytes of a cublasLtMatmulAlgo_t. */
typedef struct algorithm {
    uint64_t problem;
    uint64_t workspace_bytes;
    uint32_t alignments[STAND_IN_MATRICES];
    uint32_t bias_alignment;
    bool rounds_partial_sums;
} algorithm;

_Static_assert(sizeof(algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it must fit");

static void check_handle(cublasLtHandle_t handle, const char *call) {
    STAND_IN_REQUIRE(handle && handle->magic == HANDLE_MAGIC, "%s: the handle does not exist",
                     call);
    stand_in_card_use(call);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    STAND_IN_LOCKED;
    stand_in_card_use(__func__);
    *lightHandle = stand_in_allocate(sizeof **lightHandle);
    (*lightHandle)->magic = HANDLE_MAGIC;
    return CUBLAS_STATUS_SUCCESS;
}

/* Without this, the real library would be given the stand-ins' handle. */
cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    (void)lightHandle;
    stand_in_fail("%s is not modelled", __func__);
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

static uint64_t fingerprint(const stand_in_product *product) {
    uint64_t hash = mix(mix(1, product->precision), product->has_bias);
    for (int index = 0; index < STAND_IN_MATRICES; index++) {
        const stand_in_view *matrix = &product->matrices[index];
        hash = mix(hash, matrix->is_bf16);
        for (int axis = 0; axis < STAND_IN_AXES; axis++) {
            hash = mix(mix(hash, matrix->sizes[axis]), matrix->strides[axis]);
        }
    }
    return hash;
}

static void read_preference(cublasLtMatmulPreference_t preference,
                            cublasLtMatmulPreferenceAttributes_t attribute, void *value,
                            size_t bytes) {
    size_t written = 0;
    STAND_IN_REQUIRE(cublasLtMatmulPreferenceGetAttribute(preference, attribute, value, bytes,
                                                          &written) == CUBLAS_STATUS_SUCCESS,
                     "cuBLASLt: cannot read preference %d", attribute);
}

/* The algorithm takes every liberty that the preference leaves it. */
static algorithm choose(const stand_in_product *product, cublasLtMatmulPreference_t preference) {
    algorithm chosen = {.problem = fingerprint(product), .bias_alignment = FULL_ALIGNMENT};
    read_preference(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &chosen.workspace_bytes,
                    sizeof chosen.workspace_bytes);
    if (chosen.workspace_bytes > WANTED_WORKSPACE_BYTES) {
        chosen.workspace_bytes = WANTED_WORKSPACE_BYTES;
    }
    for (int index = 0; index < STAND_IN_MATRICES; index++) {
        uint32_t *alignment = &chosen.alignments[index];
        read_preference(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + index, alignment,
                        sizeof *alignment);
        STAND_IN_REQUIRE(*alignment >= stand_in_view_element_bytes(&product->matrices[index]) &&
                             (*alignment & (*alignment - 1)) == 0,
                         "cuBLASLt: no algorithm takes %c aligned to %u bytes", "ABCD"[index],
                         *alignment);
    }
    while ((uintptr_t)product->bias.data % chosen.bias_alignment != 0) {
        chosen.bias_alignment /= 2;
    }
    uint32_t schemes = 0;
    read_preference(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes,
                    sizeof schemes);
    chosen.rounds_partial_sums =
        schemes & (CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE);
    return chosen;
}

static bool lacks_algorithm(const stand_in_product *product) {
    enum { SOMETIMES, ALWAYS, NEVER };
    static const char *const choices[] = {"sometimes", "always", "never", NULL};
    const int offered = stand_in_choice("STAND_IN_EPILOGUE", choices);
    return product->has_bias &&
           (offered == NEVER || (offered == SOMETIMES && fingerprint(product) % 3 == 0));
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    STAND_IN_LOCKED;
    check_handle(lightHandle, __func__);
    STAND_IN_REQUIRE(preference && requestedAlgoCount > 0,
                     "%s: it needs a preference, and room for a result", __func__);
    const stand_in_product product = stand_in_product_read(
        operationDesc, (const cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    const algorithm chosen = choose(&product, preference);
    if (lacks_algorithm(&product)) {
        /* The header allows both ways of saying so. */
        *returnAlgoCount = 0;
        return chosen.problem % 2 == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
    }
    heuristicResultsArray[0] = (cublasLtMatmulHeuristicResult_t){
        .workspaceSize = chosen.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS, .wavesCount = 1};
    memcpy(&heuristicResultsArray[0].algo, &chosen, sizeof chosen);
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct multiplication {
    stand_in_product product;
    void *workspace;
    size_t scribbled_bytes;
} multiplication;

static void run_multiplication(void *closure) {
    multiplication *job = closure;
    stand_in_scribble(job->workspace, job->scribbled_bytes);
    stand_in_product_run(&job->product);
    free(job);
}

static void check_input(stand_in_range input, size_t alignment, stand_in_range result,
                        stand_in_range workspace) {
    stand_in_memory_check("cublasLtMatmul", input, alignment);
    stand_in_memory_check_apart("cublasLtMatmul", input, result);
    stand_in_memory_check_apart("cublasLtMatmul", input, workspace);
}

static void check_memory(const stand_in_product *product, const algorithm *chosen,
                         stand_in_range workspace) {
    static const char *const call = "cublasLtMatmul";
    const stand_in_view *c = &product->matrices[STAND_IN_C];
    const stand_in_view *d = &product->matrices[STAND_IN_D];
    const stand_in_range result = stand_in_view_range(d, "D");
    STAND_IN_REQUIRE(workspace.bytes >= chosen->workspace_bytes,
                     "%s: the workspace is smaller than the algorithm needs", call);
    if (workspace.bytes > 0) {
        stand_in_memory_check(call, workspace, WORKSPACE_ALIGNMENT);
    }
    stand_in_memory_check(call, result, chosen->alignments[STAND_IN_D]);
    stand_in_memory_check_apart(call, result, workspace);
    check_input(stand_in_view_range(&product->matrices[STAND_IN_A], "A"),
                chosen->alignments[STAND_IN_A], result, workspace);
    check_input(stand_in_view_range(&product->matrices[STAND_IN_B], "B"),
                chosen->alignments[STAND_IN_B], result, workspace);
    if (c->data == d->data) {
        STAND_IN_REQUIRE(memcmp(c->strides, d->strides, sizeof c->strides) == 0,
                         "%s: in place, C and D must have one layout", call);
        stand_in_memory_check(call, stand_in_view_range(c, "C"), chosen->alignments[STAND_IN_C]);
    } else if (c->data || product->beta != 0) {
        check_input(stand_in_view_range(c, "C"), chosen->alignments[STAND_IN_C], result, workspace);
    }
    if (product->has_bias) {
        check_input(stand_in_view_range(&product->bias, "the bias"), chosen->bias_alignment, result,
                    workspace);
    }
}

static size_t bytes_moved(const stand_in_product *product) {
    size_t bytes = product->has_bias ? stand_in_view_range(&product->bias, "the bias").bytes : 0;
    for (int index = 0; index < STAND_IN_MATRICES; index++) {
        if (index != STAND_IN_C || product->beta != 0) {
            bytes += stand_in_view_bytes(&product->matrices[index]);
        }
    }
    return bytes;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    STAND_IN_LOCKED;
    check_handle(lightHandle, __func__);
    stand_in_stream_check(stream, __func__);
    STAND_IN_REQUIRE(algo, "%s: choosing an algorithm implicitly is not modelled", __func__);
    STAND_IN_REQUIRE(alpha && beta && !stand_in_memory_is_device(alpha) &&
                         !stand_in_memory_is_device(beta),
                     "%s: alpha and beta must be on the host", __func__);
    stand_in_product product = stand_in_product_read(
        computeDesc, (const cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc});
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    STAND_IN_REQUIRE(chosen.problem == fingerprint(&product),
                     "%s: the heuristic did not give this algorithm for this problem", __func__);
    product.matrices[STAND_IN_A].data = (void *)A;
    product.matrices[STAND_IN_B].data = (void *)B;
    product.matrices[STAND_IN_C].data = (void *)C;
    product.matrices[STAND_IN_D].data = D;
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    product.rounds_partial_sums = chosen.rounds_partial_sums;
    check_memory(&product, &chosen,
                 (stand_in_range){"the workspace", workspace, workspaceSizeInBytes});
    const multiplication job = {product, workspace, chosen.workspace_bytes};
    stand_in_enqueue_call(stream, "matmul", bytes_moved(&product),
                          (stand_in_work){.run = run_multiplication,
                                          .closure = stand_in_duplicate(&job, sizeof job)});
    return CUBLAS_STATUS_SUCCESS;
}
