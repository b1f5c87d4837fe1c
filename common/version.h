/* SPDX-License-Identifier: MIT */
#ifndef CORELEND_COMMON_VERSION_H
#define CORELEND_COMMON_VERSION_H

#define CORELEND_VERSION "0.1.0"

#endif
