// Package dn writes, reads and compares the distinguished names of certificates.
//
// Every broker needs it for its ACLs, so it imports no TLS. That rules out the LDAP libraries.
package dn

import (
	"encoding/asn1"
	"encoding/hex"
	"slices"
	"strings"
)

// attribute is one TYPE=VALUE of a name.
type attribute struct {
	oid   string
	value asn1.RawValue
}

// name lists the relative names in the order of their text, which is the reverse of a certificate's.
type name [][]attribute

// keywords holds the types that RFC 2253 has a word for, by OID.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

// encoding/asn1 reads a slice as a set if the name of its type ends in SET.
type relativeNameSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// Format writes a subject in DER as Java's X500Principal.getName does, and so Kafka. It is empty if that cannot be read.
func Format(der []byte) string {
	var sets []relativeNameSET
	if _, err := asn1.Unmarshal(der, &sets); err != nil {
		return ""
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var attributes []string
		for _, a := range set {
			attributes = append(attributes, attribute{a.Type.String(), a.Value}.String())
		}
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

// Canonical gives all spellings of one subject the same text, which no other subject
// has. Values are compared exactly, but for their ASN.1 string type. Text that is no name is returned as it is.
func Canonical(text string) string {
	n, ok := parse(text)
	if !ok {
		return text
	}
	var parts []string
	for _, set := range n {
		var attributes []string
		for _, a := range set {
			if value, ok := a.text(); ok {
				attributes = append(attributes, a.oid+"="+escape(value))
			} else {
				attributes = append(attributes, a.inHex(a.oid))
			}
		}
		slices.Sort(attributes) // a set has no order
		parts = append(parts, strings.Join(attributes, "+"))
	}
	return strings.Join(parts, ",")
}

func (a attribute) String() string {
	keyword, known := keywords[a.oid]
	if !known {
		return a.inHex(a.oid)
	}
	if value, ok := a.text(); ok && a.value.Tag != asn1.TagNumericString {
		return keyword + "=" + escape(value)
	}
	return a.inHex(keyword)
}

func (a attribute) inHex(typeName string) string {
	return typeName + "=#" + hex.EncodeToString(a.value.FullBytes)
}

// text reports false for a value that is no string.
func (a attribute) text() (value string, ok bool) {
	if a.value.Tag == asn1.TagUTF8String && a.value.FullBytes == nil { // it was parsed from text
		return string(a.value.Bytes), true
	}
	if _, err := asn1.Unmarshal(a.value.FullBytes, &value); err != nil {
		return "", false
	}
	if a.value.Tag == asn1.TagBMPString && strings.HasSuffix(string(a.value.Bytes), "\x00\x00") {
		value += "\x00" // Unmarshal drops it as a terminator, which would make two subjects one
	}
	return value, true
}

var escaper = strings.NewReplacer(`,`, `\,`, `=`, `\=`, `+`, `\+`, `<`, `\<`, `>`, `\>`, `#`, `\#`, `;`, `\;`, `"`, `\"`, `\`, `\\`, "\x00", `\00`)

// blanks are escaped at either end of a value.
const blanks = " \r"

var blankEscaper = strings.NewReplacer(" ", `\ `, "\r", "\\\r")

func escape(value string) string {
	rest := strings.TrimLeft(value, blanks)
	middle := strings.TrimRight(rest, blanks)
	return blankEscaper.Replace(value[:len(value)-len(rest)]) + escaper.Replace(middle) + blankEscaper.Replace(rest[len(middle):])
}
