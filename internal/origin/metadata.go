package origin

import "encoding/json"

const metadataVersion = 1

// Metadata is stored with an offset, or sent as the user data of an assignment.
type Metadata struct {
	Origin
	Subscription
	// Placeholder marks an offset that is committed only to hold this metadata.
	Placeholder bool
}

// Subscription is how the group began to read one topic. With the zero value it reads all of it.
type Subscription struct {
	// Since is in Unix milliseconds.
	Since int64
	// Partitions counts those that started at their end. Any other is read whole.
	Partitions int32
}

// storedMetadata fixes the names. A later version may add fields, but not change these.
type storedMetadata struct {
	Version     int    `json:"rillog"`
	Began       int64  `json:"began"`
	Since       int64  `json:"since,omitempty"`
	Partitions  int32  `json:"partitions,omitempty"`
	Placeholder bool   `json:"placeholder,omitempty"`
	Topics      []byte `json:"topics,omitempty"`
}

// Encode returns JSON.
func (m Metadata) Encode() []byte {
	data, _ := json.Marshal(storedMetadata{ //nolint:errchkjson // these types always marshal
		Version: metadataVersion, Began: m.Began, Since: m.Since, Partitions: m.Partitions, Placeholder: m.Placeholder, Topics: m.Topics,
	})
	return data
}

// Decode returns the zero Metadata for anything else that a client may have stored.
func Decode(data []byte) Metadata {
	var s storedMetadata
	if json.Unmarshal(data, &s) != nil || s.Version < metadataVersion || s.Began <= 0 || s.Since < 0 || len(s.Topics) > maxFilter {
		return Metadata{}
	}
	return Metadata{Origin{s.Began, s.Topics}, Subscription{s.Since, s.Partitions}, s.Placeholder}
}
