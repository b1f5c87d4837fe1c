corelend(1)

; SPDX-License-Identifier: MIT

# NAME

corelend - learn how a program should use the cores

# SYNOPSIS

*corelend* [_COMMAND_ [_ARGUMENT_]...]

# DESCRIPTION

corelend tunes running programs, and never changes their results. A parallel program, transactional
or OpenMP, gets the thread count and the algorithm that make it fastest. A serial program that uses
*corelend_call*(3) is lent idle cores, which run its predicted calls ahead.

With no command it shows the status. *--version* prints the version, and every command takes
*--help*. Where a command takes *--json*, that is the form for scripts.

# COMMANDS

## run

*corelend run* [_OPTION_]... *--* _PROG_ [_ARGUMENT_]...

Runs _PROG_, and tunes it and its descendants. Its input, output, signals and exit status pass
through. A few lines on standard error then say what was chosen and gained. It uses
*corelend-agent*(8) if that runs, and otherwise starts an agent for the user, which needs no
privileges. Static and setuid programs run untuned. So does any program whose resource limits or
control group leave too little room for corelend beside it, and a line names the limit.

*--set* _KEY_=_VALUE_
	Fix one of the *KNOBS*, and leave the others to the tuner.

*--report* _FILE_
	Write what was counted, tried and chosen, as JSON. If _FILE_ is an open stream, such as
	_/dev/stderr_, the report follows what is already there.

*--dry-run*
	Observe and advise, but change nothing.

*-q*, *--quiet*
	Leave the closing lines out. Warnings still appear.

## status

*corelend status* [*--json*]

Shows the programs being tuned, with each decision and its reason. Root sees every user's.

## top

*corelend top* [_OPTION_]...

Shows, live, which cores are busy, idle or lent, and how each program is doing: its configuration,
its rate of work and the trend of that, its aborts, the share of its calls that ran ahead, and its
gain over the untuned program. *q* quits, the arrows select a program and show its reason, *s*
changes the order, and *c* gives the CPUs more room. With no terminal, it prints and ends.

*--interval* _SECONDS_
	The time between two views; 1 by default.

*--count* _N_
	Print _N_ views, and end.

*--json*
	Print each as JSON.

## explain

*corelend explain* [_OPTION_]... [_PID_]

Gives each recent decision for a running program, or with no _PID_ for the last *corelend run*, with
the trials and readings behind it. For each function given to *corelend_call*(3) it says what was
saved, why attempts failed and what would mend that.

*--report* _FILE_
	Explain the run that wrote this report.

*--json*
	Print the same as in a report.

*--svg*
	Draw a timeline of the rate of work and the decisions.

## doctor

*corelend doctor* [*--json*]

Checks the kernel, the module, BPF, perf, RTM, the ptrace policy, limits and quotas, the CPUs and the
agent, and gives a remedy for whatever is amiss. It changes and loads nothing. The status is 1 if a
check finds something broken.

## watch

*corelend watch* [_OPTION_]... _PID_

Shows what each thread of any process did in each interval: its time on and waiting for a CPU, its
TSX events, and what corelend's runtime counted. The process is not tuned. A count that was not
measured is *n/a*. Needs root and the module.

*--interval* _SECONDS_
	1 by default.

*--count* _N_
	Stop after _N_ intervals, and not when the process ends.

*--json*
	Print each interval as one line of JSON.

## profile

*corelend profile* [_OPTION_]... *--* _PROG_ [_ARGUMENT_]...

Runs _PROG_ under every configuration, with no input and its output dropped. The row goes into the
store, where later runs learn from it, and to standard output as CSV. The same command resumes a
profile that was interrupted.

*--runs* _N_
	Take the median of _N_ runs for each cell; 3 by default.

*--kpi* _KPI_
	What to count each second: *runs*, the default, for a fixed amount of work; or *updates*,
	*commits* or *progress* for a fixed time.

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

Shows and edits what has been learnt. *export* writes the rows as a CSV matrix. *import* adds a
matrix's rows in place of those already there, and *merge* adds only what is missing. *forget* takes
a program's name or build ID.

*--json*
	List every cell and feature.

*--store* _FILE_
	Use this store, and not the user's own.

*--system*
	Use the system agent's, which needs root.

*--user* _USER_
	Use this user's rows, by name or number.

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
	How much a reading varies.

*--json*
	Print JSON in place of CSV.

## eval

*corelend eval* [_OPTION_]... _MATRIX.csv_

Trains on some rows of a matrix and tunes the others. Prints the mean distance from the optimum and
the mean error of the predictions, in percent. A _LIST_ has commas between its values, and every
combination is evaluated. *corelend eval --help* gives the methods and the defaults.

*--method* _LIST_, *--trials* _LIST_
	The methods to score, and after how many trials.

*--minimize*
	Lower is better, as for times.

*--sparsity* _LIST_, *--noise* _LIST_
	The percentage of training cells to remove, and by which to vary each reading.

*--training* _PERCENT_, *--repeats* _N_, *--seed* _N_
	How many rows are drawn for training, how often, and from what seed.

*--families* _FILE_, *--hold-out* _LIST_
	Hold out each family of workloads in turn instead, and report on these one by one.

*--passive*
	Draw the trials at random, and answer with the best prediction.

*--stop*
	Let each method's stop rule end its search.

*--rank-features*
	Only rank the matrix's feature columns.

*--normalisation* _LIST_, *--features* _LIST_, *--neighbours* _N_, *--factors* _N_, *--regularisation* _X_
	The learners' parameters.

*--json*, *--svg*
	Print JSON, or a plot, in place of the table.

## trace

*corelend trace record* [*--paths* | *--calls*] *-o* _FILE_ *--* _PROG_ [_ARGUMENT_]...++
*corelend trace summary* [*--top* _N_] [*--length* _N_] [*--json*] _FILE_++
*corelend trace expand* [*--json*] _FILE_

*record* runs _PROG_ and stores what it did, as a grammar. A program that uses *corelend_call*(3)
gives its calls, with their durations and conflicts. One that was compiled and linked as follows gives
its acyclic paths:

```
clang -O2 -fsanitize-coverage=bb,no-prune,trace-pc-guard,pc-table
```

*summary* lists a trace's hottest functions and sub-paths, and *expand* prints its whole sequence.

*-o*, *--output* _FILE_
	Where the trace goes.

*--paths*, *--calls*
	Record only the one or the other.

*--top* _N_, *--length* _N_
	How many functions and sub-paths to list, and the most paths or calls in one sub-path.

## sim

*corelend sim* [_OPTION_]... _FILE_

Simulates speculation on a trace. A trace of calls gives the speed-up to expect of that program, and
one of paths compares policies in an ideal machine. *corelend sim --help* gives the policies and the
defaults.

*--cpus* _N_
	Processors, the program's own included.

*--policy* _LIST_
	The dispatch policies to compare.

*--threshold* _X_
	Fix the heuristics' threshold, and do not tune it.

*--load* _PERCENT_
	The time for which other work takes each other processor.

*--seed* _N_, *--seeds* _N_
	The first seed, and how many to run. More than one gives 95% intervals.

*--json*, *--svg*
	Print JSON, or draw the learning curves.

For a trace of paths, where a step is the time of one path:

*--grammar* _FILE_
	Predict from another trace of the same program.

*--predictions* _K_, *--actions* _SET_
	How many predictions are made at each step, and whether one may have several processors.

*--cost* _STEPS_, *--penalty* _STEPS_
	Of assigning one processor, and of an invalid choice.

*--reward* _NAME_, *--others* _D_, *--discount* _D_
	The learner's reward, its weight for other options' processors, and the discount for each step.

*--episodes* _N_, *--portion* _N_
	How many portions of the trace a learner trains on, and the paths in each.

# KNOBS

*backend*
	The transactional-memory algorithm: *lock*, *norec*, *tl2*, *tinystm* or *swisstm*; or with RTM,
	*htm* or *hybrid*.

*budget*
	How many attempts a hardware transaction gets, from 1 to 20.

*capacity*
	What a capacity abort does to them: *giveup*, *decrease* or *halve*.

*threads*
	How many threads may run transactions, or join a team, at once; or *all*.

*placement*
	Where the program's threads run: *none* (the default), *compact*, *spread*, or *auto* to let the
	tuner choose.

*workers*
	The most idle cores to lend.

*dispatch*
	Which predicted calls go to a worker: *learned* (the default), *always* or *never*.

# EXIT STATUS

2 for bad usage. *corelend run* and *trace record* otherwise end as _PROG_ did; or with 125 if
their file cannot be written, 126 if _PROG_ cannot be run, and 127 if it is not found. The
other commands give 0 or 1.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off on a terminal.

# FILES

_$XDG_STATE_HOME/corelend/_, by default _~/.local/state/corelend/_
	What the user's own agent has learnt, and the report of the last run.

_$XDG_RUNTIME_DIR/corelend-UID/_, by default in _/tmp_
	That agent's socket.

# EXAMPLES

```
cc -O2 -o bank bank.c $(pkg-config --cflags --libs corelend-tm)
corelend run -- ./bank
corelend explain
```

# SEE ALSO

*corelend-agent*(8), *corelend_call*(3), *corelend_scratch*(3), *corelend_threads*(3)
