/* SPDX-License-Identifier: MIT */
/* Programs and libgomps that are newer than the stand-in. */
#ifndef CORELEND_OMP_NEWER_H
#define CORELEND_OMP_NEWER_H

#include <link.h>
#include <stdbool.h>

/* Whether a @library has a version for which the stand-in has no symbols. */
bool defines_newer_version(const struct link_map *library);

#endif
