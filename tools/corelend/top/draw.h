/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMAND_TOP_DRAW_H
#define CORELEND_COMMAND_TOP_DRAW_H

#include "tools/corelend/top/canvas.h"
#include "tools/corelend/top/model.h"

/**
 * struct top_view - what the viewer has chosen to see
 * @live: there is a keyboard, and so a selection and a footer
 * @all_cpus: the CPUs may take the clients' room
 * @selected: an index among the clients; drawing brings it into range
 * @first: the first client shown; drawing keeps the selection in sight
 * @page: set by drawing: how many clients there is room for
 */
struct top_view {
	bool live, all_cpus;
	int selected, first, page;
};

/* A height with which a view that is not live leaves nothing out. */
int top_full_height(const struct top_model *model);

/* Draws on a blank canvas of any size, and returns how many rows are used. */
int top_draw(struct canvas *canvas, const struct top_model *model, struct top_view *view);

#endif
