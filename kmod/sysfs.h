/* SPDX-License-Identifier: GPL-2.0 */
#ifndef CORELEND_SYSFS_H
#define CORELEND_SYSFS_H

#include "client.h"

extern const struct attribute_group *corelend_client_groups[];

int corelend_sysfs_init(void);
void corelend_sysfs_exit(void);
int corelend_sysfs_add_client(struct corelend_client *client);
void corelend_sysfs_set_tasks(const char *text);

#endif
