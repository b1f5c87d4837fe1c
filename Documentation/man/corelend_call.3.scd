corelend_call(3)

; SPDX-License-Identifier: MIT

# NAME

corelend_call, corelend_defer - make a call that an idle core may already have run

# SYNOPSIS

```
#include <corelend/corelend.h>

void corelend_call(void (*fn)(const void *args),
                   const void *args, size_t size);
void corelend_defer(void (*action)(const void *data, size_t size),
                    const void *data, size_t size);
```

In C++11 or later:

```
#include <corelend/corelend.hpp>

template <class Callable> void corelend::call(Callable &&callable);
template <class Action> void corelend::defer(Action &&action);
```

Compile and link with *pkg-config --cflags --libs corelend*.

# DESCRIPTION

*corelend_call*() means exactly _fn_(_args_), followed by the actions that _fn_ deferred, in order.
_size_ is the size of the object that _args_ points to. corelend predicts later calls from its
contents, but _fn_ gets the original pointer, and not a copy.

Under *corelend run* or the system agent, predicted calls run ahead on idle cores. A result is used
only when the program reaches that call and every byte that the call touched is still the same.
Otherwise the program makes the call itself. So calls do not have to be independent: a dependence
costs speed, but never correctness. Without an agent, every call runs serially. No initialisation is
needed.

*corelend_defer*() copies _size_ bytes of _data_, aligned for any type, and runs _action_ on the
copy when the innermost call has returned. Outside a call, _action_ runs at once. A call that makes
a system call cannot run ahead, so put output, and updates of totals, in an action.

Both functions have the same meaning with and without an agent, and may be used in any thread and
inside a call.

## C++

*corelend::call*() and *corelend::defer*() do the same for any callable that takes no arguments, and
discard its result. Later calls are predicted from the bytes of _callable_, so capture the loop's
index by value. A temporary may be moved first. Any other callable is called in place.

_action_ is copied or moved, to the heap if it is not trivially copyable. It must capture the call's
variables by value, because they are gone when it runs. It is destroyed when it has run, or when an
exception leaves the call before its turn. It is not destroyed after *longjmp*(3).

# NOTES

Calls gain when they take 20 microseconds or more, touch few pages, and have arguments that change
by a constant step. *corelend explain* says why a function's calls failed to run ahead, and how to
fix that.

A call that is left by *longjmp*(3) or an exception has not returned, so its actions are dropped.
The same goes for a coroutine that is suspended inside a call and never resumed. Its stack may be
freed or reused.

# EXAMPLES

```
#include <corelend/corelend.h>
#include <stdio.h>

static void print(const void *data, size_t size)
{
	printf("%lu\\n", *(const unsigned long *)data);
}

static void hash(const void *args)
{
	unsigned long value = *(const unsigned long *)args;

	for (int round = 0; round < 1000000; round++)
		value = (value ^ value >> 7) * 31 + round;
	corelend_defer(print, &value, sizeof(value));
}

int main(void)
{
	for (unsigned long seed = 0; seed < 500; seed++)
		corelend_call(hash, &seed, sizeof(seed));
	return 0;
}
```

# SEE ALSO

*corelend*(1), *corelend_scratch*(3), *corelend_threads*(3)
