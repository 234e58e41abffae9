package client

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPagesAreFetchedLazily(t *testing.T) {
	fetchCount, failingPage := 0, -1
	seq := iteratePages(func(page int) ([]*int, int, error) {
		if fetchCount++; page == failingPage {
			return nil, 0, io.ErrUnexpectedEOF
		}
		return []*int{new(2 * page), new(2*page + 1)}, (page + 1) % 3, nil
	})
	items, err := Collect(seq)
	require.NoError(t, err)
	assert.Equal(t, []*int{new(0), new(1), new(2), new(3), new(4), new(5)}, items)

	fetchCount = 0
	for _, err := range seq {
		require.NoError(t, err)
		break
	}
	assert.Equal(t, 1, fetchCount)

	failingPage = 1
	items, err = Collect(seq)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, items, "Collect must not return a partial result")
}
