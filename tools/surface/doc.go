// Package surface has only tests. They hold the project to its layout, and to the names that it has
// promised to keep.
package surface
