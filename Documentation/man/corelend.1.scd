corelend(1)

; SPDX-License-Identifier: MIT

# NAME

corelend - make programs faster by tuning how they use the cores

# SYNOPSIS

*corelend* [_COMMAND_ [_ARGUMENT_]...]

# DESCRIPTION

corelend tunes running programs, and never changes their results. A program that uses GCC's
transactional memory gets the thread count and the algorithm that make it fastest. An OpenMP program
stops wasting CPU time when it has fewer cores than threads. A serial program that uses
*corelend_call*(3) borrows idle cores, which run its predicted calls ahead of time.

With no command it shows the status. *--version* prints the version, and every command takes
*--help*. Scripts should use *--json* where a command offers it.

# COMMANDS

## run

*corelend run* [_OPTION_]... *--* _PROG_ [_ARGUMENT_]...

Runs _PROG_, and tunes it and its descendants. Its input, output, signals and exit status pass
through. When it ends, a summary on standard error says what was chosen and gained, or why the
program ran untuned. It uses *corelend-agent*(8) if that is running, and otherwise starts a local
agent, which needs no privileges.

*--set* _KEY_=_VALUE_
	Fix one of the *KNOBS*. The others are still tuned. This option may be repeated.

*--report* _FILE_
	Write what was counted, tried and chosen, as JSON. If _FILE_ is an open stream, such as
	_/dev/stderr_, the report is appended to it.

*--dry-run*
	Only report what would be done, and change nothing.

*-q*, *--quiet*
	Do not print the summary. Warnings still appear.

## attach

*corelend attach* [*--set* _KEY_=_VALUE_]... (_PID_ | *--unit* _NAME_ | *--cgroup* _PATH_)...

*corelend attach* *--list*

Names programs to *corelend-agent*(8), which tunes them as they run. Those that spin take turns on
the cores. A name also covers processes that start later, and lasts until *detach* or until the
agent exits. Kernel threads, real-time processes, init and the agent are never touched. This command
needs root.

_PID_
	That process and its descendants.

*--unit* _NAME_
	The processes of a systemd unit or slice. A name with no type is that of a service.

*--cgroup* _PATH_
	The processes in that cgroup and beneath it. _/sys/fs/cgroup_ may be left out.

*--set* _KEY_=_VALUE_
	Set *gang*, or set *placement* to *none*, *compact* or *spread*. See *KNOBS*.

*--list*
	Show what is named.

## detach

*corelend detach* [_PID_]... [*--unit* _NAME_]... [*--cgroup* _PATH_]...

Removes names that *attach* has given. The programs run on with their own settings.

## status

*corelend status* [*--json*]

Shows the programs being tuned, with each decision and its reason. With the system agent it
also shows each process that is starved, throttled or spinning, and what corelend would do about it.
Root sees every user's.

## top

*corelend top* [_OPTION_]...

Shows, live, which cores are busy, idle or lent, and how each program is doing: its configuration,
its rate of work and the trend of that, its aborts, the share of its calls that ran ahead, and its
gain over the untuned program. With the system agent it also lists the busy processes and their
states. *q* quits, the arrow keys select a program and show the reason for
its configuration, *s* changes the order, and *c* gives the CPUs more room. Without a terminal, it
prints one view and exits.

*--interval* _SECONDS_
	The time between two views, from 0.1 to 3600. The default is 1.

*--count* _N_
	Print _N_ views, and exit.

*--json*
	Print each view as JSON.

## explain

*corelend explain* [_OPTION_]... [_PID_]

Shows the recent decisions for the last *corelend run*, with the measurements behind them. _PID_
selects one process, which is either being tuned now or was part of that run. For each function
given to *corelend_call*(3), it shows the time saved, why calls failed to run ahead, and how to fix
that. For each loop that was found, it shows its share of the time, and its gain or what kept it
serial.

*--report* _FILE_
	Explain the run that wrote this report.

*--json*
	Print JSON, in the format of a report.

*--svg*
	Draw a timeline of the rate of work and the decisions.

## doctor

*corelend doctor* [*--json*]

Checks the kernel, the module, BPF, perf, RTM, the ptrace policy, limits and quotas, the CPUs and
the agent, and gives a remedy for each problem. It changes and loads nothing. The status is 1 if a
check finds something broken.

## watch

*corelend watch* [_OPTION_]... _PID_

Shows what each thread of any process did in each interval: its time on and waiting for a CPU, its
TSX events, and what corelend's runtime counted. The process is not tuned. With the system agent it
also says whether the process is starved, throttled or spinning. Columns that cannot be filled are
left out, and a single count that was not measured is shown as *n/a*. This command needs root.

*--interval* _SECONDS_
	The length of an interval. The default is 1.

*--count* _N_
	Stop after _N_ intervals. By default it continues until the process ends.

*--json*
	Print each interval as one line of JSON.

## profile

*corelend profile* [_OPTION_]... *--* _PROG_ [_ARGUMENT_]...

Runs _PROG_ under every configuration, with no input and with its output discarded. The results are
saved as one row in the store, where later runs learn from them, and are printed as CSV. If a
profile is interrupted, the same command resumes it.

*--runs* _N_
	Take the median of _N_ runs for each configuration; 3 by default.

*--kpi* _KPI_
	What to measure per second. *runs*, the default, suits a program that does a fixed amount of
	work. For one that runs for a fixed time, use *updates*, *commits* or *progress*.

*--name* _NAME_
	The row's name; by default the command.

*--json*, *--store* _FILE_, *--system*, *--user* _USER_
	As for *db*.

## db

*corelend db* [*list*]++
*corelend db export* [_FILE_]++
*corelend db import* _FILE_...++
*corelend db merge* _FILE_...++
*corelend db forget* _PROGRAM_... | *--all*

Shows and edits the store, which holds what has been learnt. It has a row for each search, with the
speed of each configuration that was tried. *list* shows each row's best configuration and gain, the
dispatch policies, the OpenMP team sizes and the programs whose loops have been tried.

*export* writes the rows as a CSV matrix, by default to standard output. *import* adds the rows of
such files, and replaces those that are already in the store. *merge* adds only the rows and cells
that are missing. The file name *-* means standard input.

*forget* deletes the rows, the policy, the team sizes and the loops of each _PROGRAM_, which is a
name or a build ID. With *--all*, it deletes those of all the user's programs.

*--json*
	List every cell and feature.

*--store* _FILE_
	Use this store instead of your own.

*--system*
	Use the system agent's store. This needs root.

*--user* _USER_
	Use the rows of this user, given by name or ID.

## suggest

*corelend suggest* *--train* _KNOWN.csv_ [_OPTION_]... _NEW.csv_

For each row of _NEW.csv_, prints the column to try next and the best one so far. Both files have a
line of names, then a workload on each line: its name, and a number for each configuration. An empty
cell is untried.

*--train* _KNOWN.csv_
	Workloads that were measured before, under the same configurations.

*--minimize*
	Lower is better, as for times.

*--noise* _PERCENT_
	How much repeated measurements vary.

*--json*
	Print JSON instead of CSV.

## eval

*corelend eval* [_OPTION_]... _MATRIX.csv_

Scores search methods: trains each on some rows of a matrix, and simulates a search on the others.
Prints the mean distance from the optimum and
the mean error of the predictions, in percent. A _LIST_ has commas between its values, and every
combination is evaluated. *corelend eval --help* gives the methods and the defaults.

*--method* _LIST_, *--trials* _LIST_
	The methods to score, and after how many trials.

*--minimize*
	Lower is better, as for times.

*--sparsity* _LIST_, *--noise* _LIST_
	The percentage of training cells to remove, and the percentage of noise to add to each reading.

*--training* _PERCENT_, *--repeats* _N_, *--seed* _N_
	How many rows are drawn for training, how often, and from what seed.

*--families* _FILE_, *--hold-out* _LIST_
	Instead of drawing rows at random, hold out each family of workloads in turn. Each line of
	_FILE_ names a workload and its family. The families in _LIST_ are reported separately.

*--passive*
	Do not search. Reveal cells at random, and score the column that is predicted to be best.

*--stop*
	Let each method decide when to end its search.

*--rank-features*
	Only rank the matrix's feature columns.

*--normalisation* _LIST_, *--features* _LIST_, *--neighbours* _N_, *--factors* _N_, *--regularisation* _X_
	Parameters of the nearest-neighbour and factorisation methods.

*--json*, *--svg*
	Print JSON, or a plot, instead of the table.

## trace

*corelend trace record* [*--loops* | *--paths* | *--calls*] *-o* _FILE_ *--* _PROG_ [_ARGUMENT_]...++
*corelend trace summary* [*--top* _N_] [*--length* _N_] [*--json*] _FILE_++
*corelend trace expand* [*--json*] _FILE_

*record* runs _PROG_ and stores what it did, as a grammar. With *--loops* it records the passes
through the loops of an unchanged program. Otherwise, for a program that uses
*corelend_call*(3), it records the calls, with their durations and conflicts. For one that was
compiled and linked as follows, it records the acyclic paths through its functions:

```
clang -O2 -fsanitize-coverage=bb,no-prune,trace-pc-guard,pc-table
```

*summary* lists a trace's hottest functions and sub-paths, and *expand* prints its whole sequence.

*-o*, *--output* _FILE_
	Where the trace goes.

*--loops*
	Record loops. The program runs as under *corelend run*, and needs an idle core.

*--paths*, *--calls*
	Record only paths, or only calls.

*--top* _N_, *--length* _N_
	How many functions and sub-paths to list, and the maximum number of paths or calls in a
	sub-path.

## sim

*corelend sim* [_OPTION_]... _FILE_

Simulates speculation on a trace. A trace of loops or calls gives the speed-up to expect of that
program, and one of paths compares policies in an ideal machine. *corelend sim --help* gives the
policies and the defaults.

*--cpus* _N_
	The number of processors, including the program's own.

*--policy* _LIST_
	The dispatch policies to compare.

*--threshold* _X_
	Use this threshold for the heuristic policies, instead of tuning it.

*--load* _PERCENT_
	The share of the time for which other work occupies each processor, apart from the program's
	own.

*--seed* _N_, *--seeds* _N_
	The first seed, and how many to run. More than one gives 95% intervals.

*--json*, *--svg*
	Print JSON, or draw the learning curves.

For a trace of paths, where a step is the time of one path:

*--grammar* _FILE_
	Predict from another trace of the same program.

*--predictions* _K_, *--actions* _SET_
	How many predictions are made at each step, and whether a prediction goes to one processor
	(*single*) or may be divided among several (*split*).

*--cost* _STEPS_, *--penalty* _STEPS_
	The time that it costs to assign one processor, and to make an invalid choice.

*--reward* _NAME_, *--others* _D_, *--discount* _D_
	The learner's reward function, the weight that it gives to processors assigned by other choices,
	and the discount for each step.

*--episodes* _N_, *--portion* _N_
	How many portions of the trace a learner trains on, and the number of paths in each.

# KNOBS

A knob is a setting that corelend chooses for a program, unless you fix it with *--set*.

*backend*
	The transactional-memory algorithm: *lock*, *norec*, *tl2*, *tinystm* or *swisstm*; on a CPU
	with Intel's RTM, also *htm* or *hybrid*.

*budget*
	How many times a transaction is attempted in hardware before it falls back to software, from 1
	to 20. The default is 5.

*capacity*
	What happens to the remaining attempts when a hardware transaction overflows the cache: *giveup*
	drops them all, *decrease* takes one away, and *halve* halves them.

*threads*
	How many threads may run transactions at once, or *all*. It also limits the OpenMP teams that
	may be resized, and the result of *corelend_threads*(3).

*placement*
	Which CPUs the program's threads are bound to. *none*, the default, leaves their affinity alone.
	*compact* takes CPUs that share cores and caches, and *spread* takes CPUs that do not. *auto*
	tries all three.

*workers*
	The maximum number of cores to lend to a serial program. Only idle cores are ever lent.

*dispatch*
	When predicted calls are run ahead on lent cores: *always*, *never*, or *learned*, the default,
	which does so when experience shows that it saves time.

*gang*
	Whether processes whose threads spin take turns on the cores: *off*, or *auto*, the default,
	with which they do while that measures as a gain.

*resize*
	Whether BLAS libraries and OpenMP may be given other thread counts: *no*, the default, or *yes*.
	The last bits of results may then differ.

*loops*
	Whether corelend looks for the loops of a program that computes beside an idle core, and runs
	their later iterations ahead there: *off*, or *auto*, the default. *workers* and *dispatch* apply
	to loops too.

# EXIT STATUS

All commands exit with 2 for bad usage. Otherwise *corelend run* and *corelend trace record* end
with the same status or signal as _PROG_. They exit with 125 if the report or the trace cannot be
written, 126 if _PROG_ cannot be run, and 127 if it is not found. The other commands exit with 0 for
success and 1 for failure.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off on a terminal.

# FILES

_$XDG_STATE_HOME/corelend/_, by default _~/.local/state/corelend/_
	What the local agent has learnt, and the report of the last run.

_$XDG_RUNTIME_DIR/corelend-UID/_, by default in _/tmp_
	The local agent's socket.

# EXAMPLES

```
cc -O2 -o bank bank.c $(pkg-config --cflags --libs corelend-tm)
corelend run -- ./bank
corelend explain
```

# SEE ALSO

*corelend-agent*(8), *corelend_call*(3), *corelend_scratch*(3), *corelend_threads*(3)
