(define (problem bay) (:domain survey) (:objects s0 s1 s2 - site) (:init) (:goal (docked)))
