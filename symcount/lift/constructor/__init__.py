"""From a constructor to one network whose sizes are closed forms in its arguments.

The constructor is a black box that gives a network for each choice of arguments.

1. `sampling` finds points that it accepts, and learns the relations that it demands of them.
2. `runs` records the network at each point as a flat list of operations with numeric sizes.
3. `alignment` matches the operations of all runs, and finds the loops among them.
4. `regression` gives each size and each loop's count as an exact function of the arguments, and
   `emission` builds the symbolic graph, with the ordinary rules for all that follows from those.
5. `fitter` checks the totals at new points, and fits again with any that disagrees.
6. `driver` holds the arguments for which that fails, which so stay numbers.
"""
