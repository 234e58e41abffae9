package fsm

import (
	"iter"
	"slices"
	"sort"
)

// A containerIDList lists an app's containers in ID order: the live ones, and the ended ones whose
// completion is unacknowledged. Deletion is lazy, because removing an ID would need a search: the
// list also holds stale IDs until they exceed half of it.
type containerIDList struct {
	fullChunks [][]ContainerID // immutable, so clones share them
	tailChunk  []ContainerID   // empty only if fullChunks is empty
	staleCount int             // listed IDs whose container has been deleted
}

// containerIDChunkSize is the length of each full chunk, and so bounds the IDs that clone copies.
const containerIDChunkSize = 1024

func (l containerIDList) clone() containerIDList {
	return containerIDList{slices.Clone(l.fullChunks), slices.Clone(l.tailChunk), l.staleCount}
}

func (l *containerIDList) len() int { return len(l.fullChunks)*containerIDChunkSize + len(l.tailChunk) }

func (l *containerIDList) last() ContainerID {
	if len(l.tailChunk) == 0 {
		return 0
	}
	return l.tailChunk[len(l.tailChunk)-1]
}

func (l *containerIDList) add(id ContainerID) {
	if len(l.tailChunk) == containerIDChunkSize {
		l.fullChunks, l.tailChunk = append(l.fullChunks, l.tailChunk), make([]ContainerID, 0, containerIDChunkSize)
	}
	l.tailChunk = append(l.tailChunk, id)
}

func (l *containerIDList) at(i int) ContainerID {
	if i/containerIDChunkSize < len(l.fullChunks) {
		return l.fullChunks[i/containerIDChunkSize][i%containerIDChunkSize]
	}
	return l.tailChunk[i%containerIDChunkSize]
}

// idsAfter yields the listed IDs greater than id, including stale ones.
func (l *containerIDList) idsAfter(id ContainerID) iter.Seq[ContainerID] {
	return func(yield func(ContainerID) bool) {
		if l.last() <= id {
			return
		}
		for i := sort.Search(l.len(), func(i int) bool { return l.at(i) > id }); i < l.len() && yield(l.at(i)); {
			i++
		}
	}
}

// Container returns app's container with the given ID, if it is live or its completion is
// unacknowledged.
func (s *State) Container(app *App, id ContainerID) (Container, bool) {
	if c := s.containers.Get(id); c != nil && c.App == app.ID {
		return *c, true
	}
	return Container{}, false
}

// ContainersAfter yields, in ID order, app's containers with an ID greater than id. Like Container,
// it includes ended containers whose completion is unacknowledged.
func (s *State) ContainersAfter(app *App, id ContainerID) iter.Seq[Container] {
	return func(yield func(Container) bool) {
		for id := range app.containerIDs.idsAfter(id) {
			if c := s.containers.Get(id); c != nil && !yield(*c) {
				return
			}
		}
	}
}

// insertContainer stores c, whose ID must be greater than those of app's other containers.
func (s *State) insertContainer(app *App, c *Container) {
	s.containers.Add(c.ID, c)
	app.containerIDs.add(c.ID)
}

// deleteContainer deletes a container, and compacts app's list if over half of its IDs are stale.
func (s *State) deleteContainer(app *App, id ContainerID) {
	s.containers.Remove(id)
	if app.containerIDs.staleCount++; app.containerIDs.staleCount <= app.containerIDs.len()/2 {
		return
	}
	var compacted containerIDList
	if len(app.containerIDs.fullChunks) == 0 {
		compacted.tailChunk = app.containerIDs.tailChunk[:0] // in place: writes never overtake reads
	}
	for id := range app.containerIDs.idsAfter(0) {
		if s.containers.Get(id) != nil {
			compacted.add(id)
		}
	}
	app.containerIDs = compacted
}

func (s *State) deleteAllContainers(app *App) {
	for c := range s.ContainersAfter(app, 0) {
		s.containers.Remove(c.ID)
	}
	app.containerIDs = containerIDList{}
}
