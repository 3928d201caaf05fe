package origin

import "encoding/json"

const noteVersion = 1

// Note is the metadata of an offset, or the user data of an assignment.
type Note struct {
	Origin
	Subscription
	// Placeholder marks an offset that is committed only to hold the note.
	Placeholder bool
}

// Subscription is how the group began to read one topic. With the zero value it reads all of it.
type Subscription struct {
	// Since is in Unix milliseconds.
	Since int64
	// Partitions counts those that started at their end. Any other is read whole.
	Partitions int32
}

// storedNote fixes the names. A later version may add fields, but not change these.
type storedNote struct {
	Version     int    `json:"rillog"`
	Began       int64  `json:"began"`
	Since       int64  `json:"since,omitempty"`
	Partitions  int32  `json:"partitions,omitempty"`
	Placeholder bool   `json:"placeholder,omitempty"`
	Topics      []byte `json:"topics,omitempty"`
}

// Encode returns JSON.
func (n Note) Encode() []byte {
	data, _ := json.Marshal(storedNote{ //nolint:errchkjson // these types always marshal
		Version: noteVersion, Began: n.Began, Since: n.Since, Partitions: n.Partitions, Placeholder: n.Placeholder, Topics: n.Topics,
	})
	return data
}

// Decode returns the zero Note for anything else that a client may have stored.
func Decode(data []byte) Note {
	var s storedNote
	if json.Unmarshal(data, &s) != nil || s.Version < noteVersion || s.Began <= 0 || s.Since < 0 || len(s.Topics) > maxFilter {
		return Note{}
	}
	return Note{Origin{s.Began, s.Topics}, Subscription{s.Since, s.Partitions}, s.Placeholder}
}
