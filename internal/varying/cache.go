package varying

import "sync"

// Cache holds what has been made of queries, by their shape, while nobody uses it. The zero value is empty.
type Cache[T any] struct {
	mutex sync.Mutex
	idle  map[string]cached[T]
	puts  uint64
}

type cached[T any] struct {
	value T
	put   uint64
}

// Take removes a shape's value, for the caller to put back.
func (c *Cache[T]) Take(shape string) (_ T, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	entry, ok := c.idle[shape]
	delete(c.idle, shape)
	return entry.value, ok
}

// Put adds a value. To stay within a number of them it may give one up: the shape's other, or the one that has been idle longest.
func (c *Cache[T]) Put(shape string, value T, most int) (spare T, ok bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.idle == nil {
		c.idle = map[string]cached[T]{}
	}
	oldest, ok := c.idle[shape]
	if !ok && len(c.idle) >= most {
		var oldestShape string
		for other, entry := range c.idle {
			if !ok || entry.put < oldest.put {
				oldestShape, oldest, ok = other, entry, true
			}
		}
		delete(c.idle, oldestShape)
	}
	c.puts++
	c.idle[shape] = cached[T]{value, c.puts}
	return oldest.value, ok
}

// Clear gives up all values.
func (c *Cache[T]) Clear() (values []T) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for _, entry := range c.idle {
		values = append(values, entry.value)
	}
	clear(c.idle)
	return values
}
