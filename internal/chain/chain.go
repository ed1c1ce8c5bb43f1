// Package chain is a doubly linked list whose links live inside its elements,
// so that joining and leaving it allocate nothing.
package chain

import "iter"

// Link is an element's place in a [Chain]. An element holds one for each chain that it may join.
type Link[T any] struct {
	prev, next *Link[T]
	owner      *T
}

// Linked reports whether the element is in a chain.
func (l *Link[T]) Linked() bool { return l.owner != nil }

// Next returns the element after this one, or nil.
func (l *Link[T]) Next() *T { return l.next.element() }

// Prev returns the element before this one, or nil.
func (l *Link[T]) Prev() *T { return l.prev.element() }

func (l *Link[T]) element() *T {
	if l == nil {
		return nil
	}
	return l.owner
}

// Chain is an ordered set of elements. The zero value is empty.
type Chain[T any] struct {
	first, last *Link[T]
	len         int
}

// Len returns the number of elements.
func (c *Chain[T]) Len() int { return c.len }

// First returns the first element, or nil.
func (c *Chain[T]) First() *T { return c.first.element() }

// Last returns the last element, or nil.
func (c *Chain[T]) Last() *T { return c.last.element() }

// Append adds owner at the end, by its link l.
func (c *Chain[T]) Append(l *Link[T], owner *T) { c.insert(l, owner, c.last, nil) }

// Prepend adds owner at the start, by its link l.
func (c *Chain[T]) Prepend(l *Link[T], owner *T) { c.insert(l, owner, nil, c.first) }

// InsertAfter adds owner, by its link l, after the element that prev belongs to.
func (c *Chain[T]) InsertAfter(prev, l *Link[T], owner *T) { c.insert(l, owner, prev, prev.next) }

func (c *Chain[T]) insert(l *Link[T], owner *T, prev, next *Link[T]) {
	*l = Link[T]{prev: prev, next: next, owner: owner}
	*c.after(prev) = l
	*c.before(next) = l
	c.len++
}

// Remove takes out the element that l belongs to, which must be in c.
func (c *Chain[T]) Remove(l *Link[T]) {
	*c.after(l.prev) = l.next
	*c.before(l.next) = l.prev
	*l = Link[T]{}
	c.len--
}

// All yields the elements from first to last. The loop may remove the element that it is given.
func (c *Chain[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for l := c.first; l != nil; {
			next := l.next
			if !yield(l.owner) {
				return
			}
			l = next
		}
	}
}

// after returns the pointer that leads on from l; nil stands for the chain's edge.
func (c *Chain[T]) after(l *Link[T]) **Link[T] {
	if l == nil {
		return &c.first
	}
	return &l.next
}

// before returns the pointer that leads back from l; nil stands for the chain's edge.
func (c *Chain[T]) before(l *Link[T]) **Link[T] {
	if l == nil {
		return &c.last
	}
	return &l.prev
}
