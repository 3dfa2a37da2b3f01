package importer

import "slices"

// Classes are those that an output of a classifier speaks of.
type Classes struct {
	// Names has the class that each of a row's scores favours, or each class that a label can be.
	Names []string
	// Labels is nil for scores. For a label it has the number that stands for each class: the class
	// itself if that is a number, and otherwise its place.
	Labels []int64
}

// Name returns the class that a label stands for.
func (c *Classes) Name(label int64) (name string, known bool) {
	place := slices.Index(c.Labels, label)
	if place < 0 {
		return "", false
	}
	return c.Names[place], true
}
