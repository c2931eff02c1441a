/* Cards that the real cuDNN knows only from a description. */
#ifndef DPT_TESTS_CUDA_CARDS_H
#define DPT_TESTS_CUDA_CARDS_H

#include "backend/cuda/engine.h"

enum { SM_80, SM_90, SM_100, SM_120, CARDS };

/* A cmocka group's set-up and tear-down. */
int describe_cards(void **state);
int release_cards(void **state);

dpt_engine_card described(int card);
int architecture_of(int card); /* such as 90 */

#endif
