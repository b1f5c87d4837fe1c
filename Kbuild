# SPDX-License-Identifier: GPL-2.0
obj-m := corelend.o
corelend-y := $(addprefix kmod/,main.o)
ccflags-y := -I$(src)/kmod -I$(src)/include/uapi -D'pr_fmt(format)=KBUILD_MODNAME ": " format'
