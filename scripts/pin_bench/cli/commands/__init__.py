"""Each module here is a command, with add_options(parser) and run(args).

Its docstring is its help. If it sets TAKES_EXPERIMENT it gets --experiment, that experiment's
options, and args.experiment_class. All are imported for --help, so they import large libraries
only inside run().
"""
