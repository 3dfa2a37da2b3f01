// Package opkit holds what operators of every kind are written with: checks of inputs and parameters,
// arithmetic on shapes, access to elements, and two ready-made forms of op, Compose and Stepwise.
package opkit
