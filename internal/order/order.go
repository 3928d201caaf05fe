// Package order sorts slices of structs. Each struct given to slices.SortFunc
// adds about 30 KB to a program, where these share one sort. Numbers, strings,
// pointers and partitions, whose sorts are linked anyway, keep to package slices.
package order

import (
	"iter"
	"slices"
	"sort"
)

// Sort is slices.SortFunc.
func Sort[T any](s []T, compare func(a, b T) int) {
	if !slices.IsSortedFunc(s, compare) {
		sort.Slice(s, func(i, j int) bool { return compare(s[i], s[j]) < 0 })
	}
}

// Sorted is slices.SortedFunc.
func Sorted[T any](seq iter.Seq[T], compare func(a, b T) int) []T {
	s := slices.Collect(seq)
	Sort(s, compare)
	return s
}
