package cache

import "bytes"

// CommitBytes estimates, from its stored length, how much memory a commit adds to its aggregate.
// Decoded text keeps its length, and a list of ids doubles it.
func CommitBytes(stored int) int { return 768 + 2*stored }

// DocumentBytes estimates the memory of a protocol or a contract once its JSON is compiled. Its
// text is held several times over, and each object may become a compiled schema.
func DocumentBytes(json []byte) int {
	objects, values := bytes.Count(json, []byte("{")), bytes.Count(json, []byte(","))+bytes.Count(json, []byte("["))
	return 4096 + 6*len(json) + 2560*objects + 256*values
}
