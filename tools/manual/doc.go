// Package manual has only tests. They run the commands that the README and the tutorial show, and
// follow the docs' links.
package manual
