package consumer

import "regexp"

// Pattern returns a [Config.Match] for the topics whose whole name the expression
// matches, as in Kafka's subscription by pattern. The expression's own MatchString
// would accept any name that contains a match. For nil it returns nil.
func Pattern(expression *regexp.Regexp) func(topic string) bool {
	if expression == nil {
		return nil
	}
	// If any match spans the name, the leftmost and longest does.
	longest := new(*expression)
	longest.Longest()
	return func(topic string) bool {
		at := longest.FindStringIndex(topic)
		return at != nil && at[0] == 0 && at[1] == len(topic)
	}
}
