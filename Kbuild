# SPDX-License-Identifier: GPL-2.0
obj-m := corelend.o
corelend-y := $(addprefix kmod/,channel.o client.o hardware.o idle.o lease.o main.o netlink.o \
				process.o ration.o sysfs.o)
ccflags-y := -I$(src)/kmod -I$(src)/include/uapi
