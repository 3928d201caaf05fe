package log

import "github.com/rillog/rillog/internal/rescue"

// Finding is damage to a file that is in use, or the reason why it could not be checked.
type Finding = rescue.Finding
