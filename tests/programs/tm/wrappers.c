// SPDX-License-Identifier: MIT
/* Wraps functions of libc as a tracing library does: none works until a constructor has run. */
#include <dlfcn.h>

#define WRAP(name)                                                                         \
	__attribute__((used)) static void *real_##name;                                    \
	__attribute__((constructor)) static void find_##name(void)                         \
	{                                                                                  \
		real_##name = dlsym(RTLD_NEXT, #name);                                     \
	}                                                                                  \
	__asm__(".pushsection .text; .globl " #name "; .type " #name ", @function; " #name \
		": jmp *real_" #name "(%rip); .popsection")

WRAP(access);
WRAP(basename);
WRAP(close);
WRAP(connect);
WRAP(fcntl);
WRAP(ftruncate);
WRAP(getauxval);
WRAP(getenv);
WRAP(getrlimit);
WRAP(memccpy);
WRAP(memcmp);
WRAP(memcpy);
WRAP(memfd_create);
WRAP(memmem);
WRAP(memset);
WRAP(mmap);
WRAP(open);
WRAP(poll);
WRAP(pthread_key_create);
WRAP(pthread_mutex_lock);
WRAP(pthread_mutex_unlock);
WRAP(pthread_setcancelstate);
WRAP(read);
WRAP(sendmsg);
WRAP(socket);
WRAP(strlen);
WRAP(strncmp);
WRAP(strtol);
WRAP(strtoull);
WRAP(syscall);
