/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_TRAIN_H
#define CORELEND_TOOLS_TRAIN_H

#include "common/learn/recommend/mixture.h"
#include "tools/eval/dataset.h"

/* Makes a mixture, for mixture_destroy(). With no row to learn from, it has one flat row. */
void mixture_train(struct mixture *mixture, const struct dataset *training);

#endif
