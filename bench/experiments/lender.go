package experiments

import (
	"context"
	"errors"
	"sync"
)

// lender is any pool's way to borrow and give back.
type lender[C any] struct {
	acquire func(context.Context) (C, error)
	release func(C) error
}

// hold borrows n connections at once.
func (l lender[C]) hold(n int) ([]C, error) {
	held, errs := make([]C, n), make([]error, n)
	var borrowing sync.WaitGroup
	for i := range held {
		borrowing.Go(func() { held[i], errs[i] = l.acquire(context.Background()) })
	}
	borrowing.Wait()
	return held, errors.Join(errs...)
}

func (l lender[C]) releaseAll(held []C) (err error) {
	for _, c := range held {
		err = errors.Join(err, l.release(c))
	}
	return err
}

func (l lender[C]) fill(n int) error {
	held, err := l.hold(n)
	if err != nil {
		return err
	}
	return l.releaseAll(held)
}
