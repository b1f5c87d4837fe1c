/* SPDX-License-Identifier: MIT */
/* corelend_call() and corelend_defer() for lambdas and other callables. Needs C++11. */
#ifndef CORELEND_CORELEND_HPP
#define CORELEND_CORELEND_HPP

#include <corelend/corelend.h>
#include <cstddef>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

/*
 * For this header only. If an exception leaves the present call before the actions that are
 * deferred from now on have started, runs cleanup(object). Outside a call it does nothing.
 */
extern "C" __attribute__((visibility("default"))) void corelend_on_unwind(void (*cleanup)(void *),
									  void *object);

/*
 * Stale bytes between captures would look like an argument that cannot be predicted. A macro, since
 * GCC clears a type with constructors only where it sees the variable itself.
 */
#if defined(__GNUC__) && __GNUC__ >= 12 && !defined(__clang__)
#define CORELEND_CLEAR_PADDING(variable) __builtin_clear_padding(__builtin_addressof(variable))
#else
#define CORELEND_CLEAR_PADDING(variable) static_cast<void>(0)
#endif

namespace corelend
{
namespace detail
{

template <class Callable> using stored = typename std::decay<Callable>::type;

/* Whether call() takes it into a variable of its own: a temporary, or a plain function. */
template <class Callable>
using is_taken = std::integral_constant<
	bool, std::is_function<typename std::remove_reference<Callable>::type>::value ||
		      (std::is_same<Callable, stored<Callable>>::value &&
		       std::is_nothrow_move_constructible<Callable>::value)>;

template <class Callable> void invoke(const void *args)
{
	static_cast<void>((*static_cast<Callable *>(const_cast<void *>(args)))());
}

/* Its padding is left alone, since it may hold another object or be read by another thread. */
template <class Callable> void call(Callable &&callable, std::false_type)
{
	using type = typename std::remove_reference<Callable>::type;

	corelend_call(detail::invoke<type>, std::addressof(callable),
		      std::is_empty<type>::value ? 0 : sizeof(type));
}

template <class Callable> void call(Callable &&callable, std::true_type)
{
	stored<Callable> own(std::forward<Callable>(callable));

	CORELEND_CLEAR_PADDING(own);
	detail::call(own, std::false_type());
}

/* The library's copy is constant, and is not aligned beyond std::max_align_t. */
template <class Action> void run_copied(const void *data, std::size_t size)
{
	alignas(Action) unsigned char bytes[sizeof(Action)];

	std::memcpy(bytes, data, size);
	detail::invoke<Action>(bytes);
}

template <class Action> void defer(Action &&action, std::true_type)
{
	using type = stored<Action>;
	type own(std::forward<Action>(action));

	CORELEND_CLEAR_PADDING(own);
	corelend_defer(run_copied<type>, std::addressof(own),
		       std::is_empty<type>::value ? 0 : sizeof(type));
}

template <class Action> void destroy(void *action)
{
	delete static_cast<Action *>(action);
}

template <class Action> void run_allocated(const void *data, std::size_t)
{
	const std::unique_ptr<Action> action(*static_cast<Action *const *>(data));

	static_cast<void>((*action)());
}

/* It may point into itself, so it must stay where it is. Exactly one of the two deletes it. */
template <class Action> void defer(Action &&action, std::false_type)
{
	using type = stored<Action>;
	type *own = new type(std::forward<Action>(action));

	corelend_on_unwind(destroy<type>, own);
	corelend_defer(run_allocated<type>, &own, sizeof(void *));
}

} /* namespace detail */

/**
 * call() - make a call that an idle core may already have run
 * @callable: takes no arguments; later calls are predicted from what it captures by value
 *
 * Means exactly callable(), followed by the actions that it deferred, in order. Its result is
 * discarded. A temporary may be moved first. Anything else is called where it is, and never copied.
 */
template <class Callable> void call(Callable &&callable)
{
	detail::call(std::forward<Callable>(callable), detail::is_taken<Callable>());
}

/**
 * defer() - put off an effect, such as output, until the present call has returned
 * @action: takes no arguments, and is copied or moved; the call's variables are gone when it runs
 *
 * Outside a call, @action runs at once. If an exception leaves the call before its turn, it is
 * destroyed without having run.
 */
template <class Action> void defer(Action &&action)
{
	detail::defer(std::forward<Action>(action),
		      std::is_trivially_copyable<detail::stored<Action>>());
}

} /* namespace corelend */

#undef CORELEND_CLEAR_PADDING

#endif
