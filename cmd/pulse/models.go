package main

import (
	"fmt"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/models/hub"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

func modelsCommand() *cobra.Command {
	var flags cli.StoreFlags
	group := &cobra.Command{Use: "models", Short: "List and download models"}
	flags.Register(group.PersistentFlags())
	var weights string
	pull := &cobra.Command{
		Use:   "pull [NAME...]",
		Short: "Download built-in pipelines, known models or hf:// references, or all known models, and print their paths",
		RunE:  func(c *cobra.Command, names []string) error { return pullModels(c, flags.Store(), names, weights) },
	}
	pull.Flags().StringVar(&weights, "weights", "", "fetch a recogniser's `float|int8` files (default float, where its folder has them)")
	group.AddCommand(pull, &cobra.Command{
		Use:   "list",
		Short: "Show the known models, their licences, and whether they are here",
		Args:  cobra.NoArgs,
		RunE:  func(c *cobra.Command, _ []string) error { return listModels(c, flags.Store()) },
	})
	return group
}

func listModels(c *cobra.Command, store models.Store) error {
	table := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "MODEL\tFILES HERE\tLICENCE\tSOURCE")
	for _, model := range models.Catalogue() {
		here := 0
		for _, file := range model.Files {
			if _, found := store.Find(file); found {
				here++
			}
		}
		fmt.Fprintf(table, "%s\t%d of %d\t%s\t%s\n", model.Name, here, len(model.Files), licence(model), model.Source)
	}
	return table.Flush()
}

func licence(model models.Model) string {
	if model.NonCommercial {
		return model.Licence + ", not for commercial use"
	}
	return model.Licence
}

func pullModels(c *cobra.Command, store models.Store, names []string, weights string) error {
	var wanted []models.Model
	var onHub []string
	for _, name := range names {
		if hub.IsReference(name) {
			onHub = append(onHub, name)
			continue
		}
		model, err := models.Lookup(name)
		if slices.Contains(origin.Builtins(), name) {
			model, err = origin.BuiltinModel(name)
		}
		if err != nil {
			return err
		}
		wanted = append(wanted, model)
	}
	if len(names) == 0 {
		wanted = models.Catalogue()
	}
	for _, ref := range onHub {
		path, err := pipeline.Pull(c.Context(), ref, pipeline.Options{Store: store, Weights: weights})
		if err != nil {
			return err
		}
		fmt.Fprintln(c.OutOrStdout(), path)
	}
	for _, model := range wanted {
		fmt.Fprintf(c.ErrOrStderr(), "%s: %s\n", model.Name, licence(model))
		for _, file := range model.Files {
			path, err := models.Pull(c.Context(), store, file)
			if err != nil {
				return err
			}
			fmt.Fprintln(c.OutOrStdout(), path)
		}
	}
	return nil
}
