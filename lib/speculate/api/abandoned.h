/* SPDX-License-Identifier: MIT */
/* Takes back the action lists of calls that will never end. Any thread or handler may use it. */
#ifndef CORELEND_SPECULATE_API_ABANDONED_H
#define CORELEND_SPECULATE_API_ABANDONED_H

#include "lib/speculate/api/frame.h"

#pragma GCC visibility push(hidden)

/* How many such lists are kept, in case their stacks were only copied aside and will come back. */
#define MOST_ABANDONED 1024

/* For when the frame's list has become a mapping, or has moved to another. */
void abandoned_track(struct frame *frame);

/* Whether a frame that has come back finds its list gone. */
bool abandoned_was_taken(const struct frame *frame);

/* For a frame that ends. Returns whether its list is still its own to release. */
bool abandoned_untrack(struct frame *frame);

#pragma GCC visibility pop

#endif
