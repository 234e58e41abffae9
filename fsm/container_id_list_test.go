package fsm

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The list grows to several chunks, shrinks and grows again, and the state is cloned periodically.
func TestContainerIDListMatchesModelInEachClone(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), New()
	s.apps.Add(1, &App{ID: 1})
	var ids []ContainerID
	clones := map[*State][]ContainerID{}
	for step := range 30 * containerIDChunkSize {
		growing := step/(10*containerIDChunkSize)%2 == 0
		if len(ids) == 0 || growing == (random.IntN(5) > 0) {
			ids = append(ids, ContainerID(step+1))
			s.insertContainer(s.editApp(1), &Container{ID: ContainerID(step + 1), App: 1})
		} else {
			i := random.IntN(len(ids))
			s.deleteContainer(s.editApp(1), ids[i])
			ids = slices.Delete(ids, i, i+1)
		}
		if step%500 == 0 {
			clones[s.Clone()] = slices.Clone(ids)
		}
	}
	for clone, expected := range clones {
		for _, from := range []int{0, len(expected) / 3, len(expected) - 1} {
			var actual []ContainerID
			for c := range clone.ContainersAfter(clone.App(1), expected[from]-1) {
				actual = append(actual, c.ID)
			}
			require.Equal(t, expected[from:], actual)
		}
		require.LessOrEqual(t, clone.App(1).containerIDs.len(), 2*len(expected)+1)
	}
}

func TestAppCopySharesFullChunks(t *testing.T) {
	app := &App{}
	for id := range ContainerID(3 * containerIDChunkSize) {
		app.containerIDs.add(id + 1)
	}
	require.Same(t, &app.containerIDs.fullChunks[1][0], &app.Copy().containerIDs.fullChunks[1][0])
}
