/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_TOOLS_REACH_H
#define CORELEND_TOOLS_REACH_H

/* Returns why the program at @path would not load a runtime from LD_LIBRARY_PATH, or NULL. */
const char *reach_obstacle(const char *path);

#endif
