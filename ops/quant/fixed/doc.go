// Package fixed holds LiteRT's fixed-point operators other than the products with weights. Each
// gives the counts of its reference kernel, so the order and width of every rounding is part of the
// format, even where a simpler formula would be nearer the truth.
//
// It is an inner package: its names may change in any release.
package fixed
