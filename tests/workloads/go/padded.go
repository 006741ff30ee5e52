package main

type padding [128]byte
