"""Each module here is a command, with add_options(parser) and run(args).

Its docstring is its help. If it sets TAKES_EXPERIMENT it gets --experiment, that experiment's
options, and args.experiment_class, which with TAKES_ALL is None for `all`.
One with an experiment's name takes the place of that
experiment's usual command. All are imported for --help, so they import the API inside run().
"""
