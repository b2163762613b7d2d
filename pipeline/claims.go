package pipeline

import (
	"slices"
	"sync"
)

// claims are the keys that a flow's unfinished batches name. A source in another order than the
// keys' meets a document again if the application moves it. In two batches at once, its older
// version could be journalled after its newer one.
type claims struct {
	mu   sync.Mutex
	keys map[Key]bool
}

// take drops the refs that another batch has, and claims the rest until release is called.
func (c *claims) take(refs []Ref) (free []Ref, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil {
		c.keys = map[Key]bool{}
	}
	free = slices.DeleteFunc(refs, func(ref Ref) bool { return c.keys[ref.Key] })
	taken := make([]Key, len(free))
	for i, ref := range free {
		taken[i], c.keys[ref.Key] = ref.Key, true
	}
	return free, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, key := range taken {
			delete(c.keys, key)
		}
	}
}
