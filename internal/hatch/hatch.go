// Package hatch lets a public type offer more to the rest of Rillog than its API shows.
package hatch

// To gives the type that embeds it a side that only [Open] reaches. Embed it
// through an unexported alias, so that it adds nothing to that type's API.
type To[T any] struct{ inside T }

// New wraps the hidden side.
func New[T any](inside T) To[T] { return To[T]{inside} }

func (h To[T]) open() T { return h.inside }

// Open returns the hidden side of a value that embeds a [To].
func Open[T any](outside interface{ open() T }) T { return outside.open() }
