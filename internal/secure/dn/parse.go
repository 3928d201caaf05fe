package dn

import (
	"encoding/asn1"
	"encoding/hex"
	"regexp"
	"strings"
)

// otherKeywords holds the OIDs of the words that Go, keytool, OpenSSL or Windows writes, and Format does not.
var otherKeywords = map[string]string{
	"COMMONNAME": "2.5.4.3", "SN": "2.5.4.4", "SURNAME": "2.5.4.4", "SERIALNUMBER": "2.5.4.5", "COUNTRYNAME": "2.5.4.6",
	"LOCALITYNAME": "2.5.4.7", "S": "2.5.4.8", "STATEORPROVINCENAME": "2.5.4.8", "STREETADDRESS": "2.5.4.9",
	"ORGANIZATIONNAME": "2.5.4.10", "ORGANIZATIONALUNITNAME": "2.5.4.11", "T": "2.5.4.12", "TITLE": "2.5.4.12",
	"DESCRIPTION": "2.5.4.13", "BUSINESSCATEGORY": "2.5.4.15", "POSTALCODE": "2.5.4.17", "NAME": "2.5.4.41",
	"G": "2.5.4.42", "GN": "2.5.4.42", "GIVENNAME": "2.5.4.42", "I": "2.5.4.43", "INITIALS": "2.5.4.43",
	"GENERATION": "2.5.4.44", "GENERATIONQUALIFIER": "2.5.4.44", "DNQ": "2.5.4.46", "DNQUALIFIER": "2.5.4.46",
	"PSEUDONYM": "2.5.4.65", "ORGANIZATIONIDENTIFIER": "2.5.4.97",
	"USERID": "0.9.2342.19200300.100.1.1", "MAIL": "0.9.2342.19200300.100.1.3", "DOMAINCOMPONENT": "0.9.2342.19200300.100.1.25",
	"E": "1.2.840.113549.1.9.1", "EMAIL": "1.2.840.113549.1.9.1", "EMAILADDRESS": "1.2.840.113549.1.9.1",
	"UNSTRUCTUREDNAME": "1.2.840.113549.1.9.2", "JURISDICTIONL": "1.3.6.1.4.1.311.60.2.1.1",
	"JURISDICTIONST": "1.3.6.1.4.1.311.60.2.1.2", "JURISDICTIONC": "1.3.6.1.4.1.311.60.2.1.3",
}

var dottedOID = regexp.MustCompile(`^[0-2](\.(0|[1-9][0-9]*))+$`)

// parse reads RFC 2253, with the spaces and quotes of its section 4.
func parse(text string) (n name, ok bool) {
	var set []attribute
	for {
		typeName, rest, found := strings.Cut(text, "=")
		var a attribute
		if a.oid = oidOf(strings.Trim(typeName, " ")); !found || a.oid == "" {
			return nil, false
		}
		if a.value, rest, ok = parseValue(strings.TrimLeft(rest, " ")); !ok {
			return nil, false
		}
		set = append(set, a)
		switch rest = strings.TrimLeft(rest, " "); {
		case rest == "":
			return append(n, set), true
		case rest[0] == ',':
			n, set = append(n, set), nil
		case rest[0] != '+':
			return nil, false
		}
		text = rest[1:]
	}
}

// oidOf is empty for an unknown type.
func oidOf(typeName string) string {
	typeName = strings.ToUpper(typeName)
	for oid, keyword := range keywords {
		if keyword == typeName {
			return oid
		}
	}
	if oid := strings.TrimPrefix(typeName, "OID."); dottedOID.MatchString(oid) {
		return oid
	}
	return otherKeywords[typeName]
}

// parseValue reads one value from the front of text. Only one that was given in hex has its FullBytes.
func parseValue(text string) (value asn1.RawValue, rest string, ok bool) {
	if digits, inHex := strings.CutPrefix(text, "#"); inHex {
		rest = strings.TrimLeft(digits, "0123456789abcdefABCDEF")
		der, err := hex.DecodeString(digits[:len(digits)-len(rest)])
		if err == nil {
			der, err = asn1.Unmarshal(der, &value)
		}
		return value, rest, err == nil && len(der) == 0
	}
	value.Tag = asn1.TagUTF8String
	if quoted, inQuotes := strings.CutPrefix(text, `"`); inQuotes {
		value.Bytes, _, rest = unescape(quoted, `"`)
		rest, ok = strings.CutPrefix(rest, `"`)
		return value, rest, ok
	}
	unescaped, spaces, rest := unescape(text, `,+";<>`)
	value.Bytes = unescaped[:len(unescaped)-spaces]
	return value, rest, true
}

// unescape reads up to one of the stops, or to a backslash that ends the text. It counts the unescaped spaces that end the value.
func unescape(text, stops string) (value []byte, spaces int, rest string) {
	for text != "" && strings.IndexByte(stops, text[0]) < 0 && text != `\` {
		if spaces++; text[0] != ' ' {
			spaces = 0
		}
		if text[0] != '\\' {
			value, text = append(value, text[0]), text[1:]
		} else if pair, err := hex.DecodeString(text[1:min(3, len(text))]); err == nil {
			value, text = append(value, pair...), text[3:]
		} else {
			value, text = append(value, text[1]), text[2:]
		}
	}
	return value, spaces, text
}
