package kafkaprops

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// These follow Kafka's JaasConfig, which reads with java.io.StreamTokenizer. Values are
// quoted either way or bare, and comments are Java's.
const (
	jaasGap   = `(?:\s|/\*.*?\*/|//.*)*`
	jaasValue = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\pL\d_$.-]+`
)

var (
	jaasHead   = regexp.MustCompile(`^` + jaasGap + `(?:\w+\.)*(\w+LoginModule)\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^` + jaasGap + `([\w.-]+)\s*=\s*(` + jaasValue + `)`)
	jaasEnd    = regexp.MustCompile(`^` + jaasGap + `;` + jaasGap + `$`)
	jaasEscape = regexp.MustCompile(`\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS reads one login module. Its errors complete a sentence about the setting, and
// quote no option, since after a stray quote any part may be the password.
func parseJAAS(text string) (login, error) {
	head := jaasHead.FindStringSubmatch(text)
	if head == nil {
		return login{}, errors.New("does not begin with a login module and `required`")
	}
	if module := head[1]; module != "PlainLoginModule" && module != "ScramLoginModule" {
		return login{}, fmt.Errorf("uses %s, which is not supported", module)
	}
	var l login
	for text = text[len(head[0]):]; !jaasEnd.MatchString(text); {
		option := jaasOption.FindStringSubmatch(text)
		if option == nil {
			return login{}, errors.New(`is not options and then one semicolon; a quote inside a value is written \\"`)
		}
		text = text[len(option[0]):]
		switch value := unquote(option[2]); option[1] {
		case "username":
			l.user = value
		case "password":
			l.password = value
		case "serviceName": // It is Kerberos's, and these modules never read it.
		case "tokenauth":
			return login{}, errors.New("has tokenauth, but delegation tokens are not supported")
		default:
			return login{}, errors.New("has an option other than username and password")
		}
	}
	if l.user == "" || l.password == "" {
		return login{}, errors.New("lacks the username or the password")
	}
	return l, nil
}

func unquote(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}
