# SPDX-License-Identifier: GPL-2.0
obj-m := corelend.o
corelend-y := $(addprefix kmod/,channel.o client.o hold.o idle.o lease.o main.o netlink.o \
				process.o quota.o sysfs.o tsx_events.o)
corelend-y += $(addprefix kmod/,loans.o perf_queue.o probes.o tick.o)
ccflags-y := -I$(src)/kmod -I$(src)/include/uapi
