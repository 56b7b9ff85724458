package web

var CheckRecord = checkRecord
