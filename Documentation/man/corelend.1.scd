corelend(1)

; SPDX-License-Identifier: MIT

# NAME

corelend - learn how a program should use the cores

# SYNOPSIS

*corelend* [_COMMAND_ [_ARGUMENT_]...]

# DESCRIPTION

corelend tunes running programs, and never changes their results. A parallel program gets the thread
count and the transactional-memory algorithm that make it fastest. A serial program that uses
*corelend_call*(3) is lent idle cores, which run its predicted calls ahead.

With no command it shows the status. *--version* prints the version, and every command takes
*--help*. Where a command takes *--json*, that is the form for scripts.

# COMMANDS

## run

*corelend run* [_OPTION_]... *--* _PROG_ [_ARGUMENT_]...

Runs _PROG_, and tunes it and its descendants. Its input, output, signals and exit status pass
through. A few lines on standard error then say what was chosen and gained. It uses
*corelend-agent*(8) if that runs, and otherwise starts an agent for the user, which needs no
privileges. Static and setuid programs run untuned.

*--set* _KEY_=_VALUE_
	Fix one of the *KNOBS*, and leave the others to the tuner.

*--report* _FILE_
	Write what was counted, tried and chosen, as JSON.

*--dry-run*
	Observe and advise, but change nothing.

*-q*, *--quiet*
	Leave the closing lines out. Warnings still appear.

## status

*corelend status* [*--json*]

Shows the programs being tuned, with each decision and its reason. Root sees every user's.

## explain

*corelend explain* [*--json*] [_PID_]

Says what was tried and chosen for a running program, or with no _PID_ for the last *corelend run*.
For each function given to *corelend_call*(3) it says what was saved, why attempts failed and what
would mend that.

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

2 for bad usage. *corelend run* otherwise ends as _PROG_ did; or with 125 if the report cannot be
written, 126 if _PROG_ cannot be run, and 127 if it is not found. The other commands give 0 or 1.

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
