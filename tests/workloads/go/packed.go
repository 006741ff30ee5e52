package main

type padding [0]byte
